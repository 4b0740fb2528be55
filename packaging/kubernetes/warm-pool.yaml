# Keeps a pool of started sandboxes ready for a SandboxClaim. This needs the agent-sandbox
# controller with its extensions. Like pod.yaml, it also needs the token's Secret and
# network-policy.yaml.
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata:
  name: cellrun
spec:
  podTemplate:
    metadata:
      labels: { app.kubernetes.io/name: cellrun }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # otherwise a Service named cellrun would set CELLRUN_PORT
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: cellrun
          image: cellrun:default # replace with the name of the image in your registry
          ports:
            - { name: interpreter, containerPort: 49999 }
          env:
            - name: CELLRUN_TOKEN
              valueFrom:
                secretKeyRef: { name: cellrun, key: token }
            - { name: CELLRUN_LOG_FORMAT, value: json }
          startupProbe:
            httpGet: { path: /health, port: interpreter }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /health, port: interpreter }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: interpreter }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { cpu: "2", memory: 2Gi, ephemeral-storage: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxWarmPool
metadata:
  name: cellrun
spec:
  replicas: 5
  sandboxTemplateRef: { name: cellrun }
