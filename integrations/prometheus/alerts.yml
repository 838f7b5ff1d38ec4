# Alerts on natptr's metrics. `promtool test rules alerts-test.yml` tests them.
groups:
  - name: natptr
    rules:
      - alert: NatptrTenantRefused
        expr: increase(natptr_refusals_total{budget!="process"}[5m]) > 10
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.budget }} is being refused {{ $labels.kind }} memory"

      - alert: NatptrBudgetNearlyFull
        expr: natptr_used_bytes / natptr_limit_bytes > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.budget }} uses {{ $value | humanizePercentage }} of its {{ $labels.kind }} limit"

      # A tenant's series for a reason begins with its first such refusal, which `increase` misses.
      - alert: NatptrTenantStopped
        expr: |
          increase(natptr_refusals_by_reason_total{reason="offender", budget!="process"}[5m]) > 0
          or (
            natptr_refusals_by_reason_total{reason="offender", budget!="process"}
            unless natptr_refusals_by_reason_total offset 5m
          )
        labels:
          severity: critical
        annotations:
          summary: "The process ran short of memory and stopped {{ $labels.budget }}, which was at fault"

      - alert: NatptrProcessShort
        expr: natptr_physical_room_bytes / (natptr_physical_room_bytes + natptr_physical_counted_bytes) < 0.125
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The process has less than an eighth of its memory left"

      - alert: NatptrShedding
        expr: increase(natptr_refusals_by_reason_total{reason="shed", budget="process"}[5m]) > 10
        labels:
          severity: warning
        annotations:
          summary: "Requests are being turned away for lack of memory"

      - alert: NatptrOverflowing
        # A few small allocations can keep some units of the file for long.
        expr: max_over_time(natptr_overflow_bytes[5m]) > 16 * 1024 * 1024
        labels:
          severity: critical
        annotations:
          summary: "The heaps have overflowed by {{ $value | humanize1024 }}B to the disk, which makes work slow"

      - alert: NatptrUnownedMemory
        expr: natptr_unowned_bytes / natptr_physical_limit_bytes > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Memory of no tenant takes {{ $value | humanizePercentage }} of the limit"

      - alert: NatptrUnexplainedMemory
        expr: natptr_unexplained_bytes > 128 * 1024 * 1024 and natptr_unexplained_bytes / natptr_physical_bytes > 0.25
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "No account explains {{ $value | humanize1024 }}B of the process's memory"

      - alert: NatptrFaults
        expr: increase(natptr_faults_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A free, a reclaimer, a callback, the file of limits or the saving of a report has failed"
