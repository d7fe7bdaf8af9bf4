# A measured study as a Kubernetes Job:  kubectl apply -f deploy/study-job.yaml
# Set the image (your vLLM for Gaudi image plus autotune), the model and the number of cards.
# A replaced pod resumes the study from the volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: autotune
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 200Gi # mostly the model's weights
---
apiVersion: batch/v1
kind: Job
metadata:
  name: autotune
spec:
  backoffLimit: 3
  podReplacementPolicy: Failed # never two pods on one study
  podFailurePolicy:
    rules:
      - action: Ignore # an eviction is no failure
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: FailJob # autotune has said what is wrong, and another pod would meet it too
        onExitCodes:
          containerName: autotune
          operator: In
          values: [1, 2]
  template:
    spec:
      restartPolicy: Never
      # runtimeClassName: habana # where that is not the default, no card can be acquired without it
      hostIPC: true
      enableServiceLinks: false # a service named vllm would set VLLM_PORT
      terminationGracePeriodSeconds: 90
      containers:
        - name: autotune
          image: vllm-gaudi-with-autotune:latest
          # In place of the image's entrypoint, which exports bucket ranges of its own.
          command: [autotune, sweep]
          args:
            - --mode=measure
            - --study=/data/study
            - --model=meta-llama/Llama-3.1-8B-Instruct
            - --workload=chat
            - --time-limit=8h
          env:
            - name: HF_HOME
              value: /data/huggingface
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: huggingface, key: token, optional: true}
          securityContext:
            capabilities:
              add: [SYS_NICE]
          # The device plugin picks the cards, and autotune binds each trial to one of them.
          # Set none of HABANA_VISIBLE_DEVICES, HABANA_VISIBLE_MODULES and HLS_MODULE_ID.
          resources:
            limits:
              habana.ai/gaudi: 2 # one trial runs on each
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: recipes, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: autotune}
        - name: recipes
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory}
