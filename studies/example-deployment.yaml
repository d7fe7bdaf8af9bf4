# A made-up deployment of Qwen3-8B on one Gaudi 3, with the engine's default buckets.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  replicas: 4
  selector:
    matchLabels:
      app: chat
  template:
    metadata:
      labels:
        app: chat
    spec:
      containers:
        - name: vllm
          image: vault.habana.ai/gaudi-docker/1.24.1/ubuntu24.04/habanalabs/vllm-0.26.0-ptupstream-2.11.0:latest
          command: [vllm, serve, Qwen/Qwen3-8B]
          args:
            - --served-model-name=chat
            - --max-model-len=8192
            - --max-num-seqs=128
          env:
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: hugging-face, key: token}
          ports:
            - containerPort: 8000
          resources:
            limits:
              habana.ai/gaudi: 1
          startupProbe:
            httpGet: {path: /health, port: 8000}
            periodSeconds: 10
            failureThreshold: 30
