# For "promtool test rules".
rule_files: [alerts.yaml]
tests:
  - input_series:
      - {series: kaon_leader, values: 1x10 stale}
      - {series: 'fission_function_calls_total{function_namespace="n",function_name="f",code="200"}', values: 0+90x30}
      - {series: 'fission_function_calls_total{function_namespace="n",function_name="f",code="500"}', values: 0+10x30}
      - {series: 'fission_function_errors_total{function_namespace="n",function_name="f",code="500"}', values: 0+10x30}
      - {series: 'fission_function_calls_total{function_namespace="n",function_name="picky",code="404"}', values: 0+10x30}
      - {series: 'fission_function_errors_total{function_namespace="n",function_name="picky",code="404"}', values: 0+10x30}
    interval: 1m
    alert_rule_test:
      - {alertname: KaonRunsNoFunctions, eval_time: 10m}
      - alertname: KaonRunsNoFunctions
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Kaon server holds the lease, or none can be scraped.
              description: No function runs. Read the servers' output; of three replicas, two must be up.
      - alertname: KaonFunctionFails
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, function_namespace: "n", function_name: f}
            exp_annotations:
              summary: 10% of the calls to n/f fail.
              description: Run "kaon invocation history --failed".
