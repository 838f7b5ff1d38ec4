rule_files: [alerts.yml]
tests:
  - name: only the tenant that is refused often is named
    interval: 1m
    input_series:
      - { series: 'natptr_refusals_total{budget="process",kind="host"}', values: 0+21x10 }
      - { series: 'natptr_refusals_total{budget="process/greedy",kind="host"}', values: 0+20x10 }
      - { series: 'natptr_refusals_total{budget="process/modest",kind="host"}', values: 0+1x10 }
    alert_rule_test:
      - alertname: NatptrTenantRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, budget: process/greedy, kind: host }
            exp_annotations: { summary: process/greedy is being refused host memory }

  - name: a budget has to stay nearly full, and one without a limit never is
    interval: 1m
    input_series:
      - { series: 'natptr_used_bytes{budget="process/a",kind="device0"}', values: 95x20 }
      - { series: 'natptr_limit_bytes{budget="process/a",kind="device0"}', values: 100x20 }
      - { series: 'natptr_used_bytes{budget="process/b",kind="host"}', values: 95x20 }
      - { series: 'natptr_limit_bytes{budget="process/b",kind="host"}', values: Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf }
    alert_rule_test:
      - { alertname: NatptrBudgetNearlyFull, eval_time: 9m, exp_alerts: [] }
      - alertname: NatptrBudgetNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, budget: process/a, kind: device0 }
            exp_annotations: { summary: process/a uses 95% of its device0 limit }

  - name: a tenant's first stop fires, and so does a later one
    interval: 1m
    input_series:
      - series: 'natptr_refusals_by_reason_total{budget="process/a",kind="host",reason="offender"}'
        values: _x9 1x19 2x9
    alert_rule_test:
      - alertname: NatptrTenantStopped
        eval_time: 10m
        exp_alerts: &stopped
          - exp_labels: { severity: critical, budget: process/a, kind: host, reason: offender }
            exp_annotations:
              summary: The process ran short of memory and stopped process/a, which was at fault
      - { alertname: NatptrTenantStopped, eval_time: 20m, exp_alerts: [] }
      - { alertname: NatptrTenantStopped, eval_time: 31m, exp_alerts: *stopped }

  - name: the process runs short, and then into its margin
    interval: 1m
    input_series:
      - { series: natptr_physical_room_bytes, values: 20x9 -2x9 }
      - { series: natptr_physical_counted_bytes, values: 80x9 102x9 }
    alert_rule_test:
      - { alertname: NatptrProcessShort, eval_time: 9m, exp_alerts: [] }
      - alertname: NatptrProcessShort
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: The process has less than an eighth of its memory left }

  - name: unexplained bytes matter only where they are a large part
    interval: 1m
    input_series:
      - { series: 'natptr_unexplained_bytes{job="small"}', values: 536870912x40 }
      - { series: 'natptr_physical_bytes{job="small"}', values: 1073741824x40 }
      - { series: 'natptr_unexplained_bytes{job="large"}', values: 536870912x40 }
      - { series: 'natptr_physical_bytes{job="large"}', values: 10737418240x40 }
    alert_rule_test:
      - alertname: NatptrUnexplainedMemory
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: small }
            exp_annotations: { summary: No account explains 512MiB of the process's memory }

  - name: a fault fires for ten minutes
    interval: 1m
    input_series:
      - { series: natptr_faults_total, values: 0x4 1x30 }
    alert_rule_test:
      - alertname: NatptrFaults
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A free, a reclaimer, a callback, the file of limits or the saving of a report has failed
      - { alertname: NatptrFaults, eval_time: 20m, exp_alerts: [] }

  - name: shedding, overflow and unowned memory fire only where they are more than a little
    interval: 1m
    input_series:
      - { series: 'natptr_refusals_by_reason_total{job="bad", budget="process", reason="shed"}', values: 0+9x20 }
      - { series: 'natptr_refusals_by_reason_total{job="fine", budget="process", reason="shed"}', values: 0+1x20 }
      - { series: 'natptr_overflow_bytes{job="bad"}', values: 0x12 104857600 0x7 }
      - { series: 'natptr_overflow_bytes{job="fine"}', values: 2097152x20 }
      - { series: 'natptr_unowned_bytes{job="bad"}', values: 500x20 }
      - { series: 'natptr_unowned_bytes{job="fine"}', values: 100x20 }
      - { series: 'natptr_physical_limit_bytes{job="bad"}', values: 1000x20 }
      - { series: 'natptr_physical_limit_bytes{job="fine"}', values: 1000x20 }
    alert_rule_test:
      - alertname: NatptrShedding
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad, budget: process, reason: shed }
            exp_annotations: { summary: Requests are being turned away for lack of memory }
      - alertname: NatptrOverflowing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: bad }
            exp_annotations: { summary: "The heaps have overflowed by 100MiB to the disk, which makes work slow" }
      - alertname: NatptrUnownedMemory
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: bad }
            exp_annotations: { summary: Memory of no tenant takes 50% of the limit }
