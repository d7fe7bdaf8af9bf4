- id: autotune-buckets
  name: check vLLM on Gaudi deployments
  description: Fails on a config that would not start, would corrupt output, or would compile under traffic.
  entry: autotune buckets --strict --all-servers
  language: python
  files: (?i)vllm.*\.(ya?ml|sh|env)$
  require_serial: true
