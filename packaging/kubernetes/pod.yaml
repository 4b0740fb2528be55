# Runs one sandbox. Apply network-policy.yaml too. Create the Secret with the server's token first:
#   kubectl create secret generic cellrun --from-literal token=$(openssl rand -hex 24)
apiVersion: v1
kind: Pod
metadata:
  name: cellrun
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
