# The upgrade steps of CHANGELOG.md, which `.ci/release` applies to the last release's programs.
# A release empties this file.

# Replace `report::CountingAllocator` by `heap::BudgetAllocator`.
s/report::\{CountingAllocator, Report\}/{heap::BudgetAllocator, report::Report}/
s/CountingAllocator/BudgetAllocator/g

# Replace `within_budget` by `in_budget`.
s/within_budget/in_budget/g
