# Runs the gateway, for clients in its namespace at http://cellrun-gateway:3000. First make its key:
#   kubectl create secret generic cellrun-gateway --from-literal api-key=e2b_$(openssl rand -hex 20)
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cellrun-gateway
spec:
  replicas: 1 # a gateway knows only its own sandboxes
  serviceName: cellrun-gateway
  selector:
    matchLabels: { app.kubernetes.io/name: cellrun-gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: cellrun-gateway }
    spec:
      hostUsers: false # Kubernetes allows procMount only in a user namespace
      automountServiceAccountToken: false
      enableServiceLinks: false # otherwise a Service named cellrun would set CELLRUN_PORT
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: gateway
          image: cellrun:gateway # replace with the name of the image in your registry
          ports:
            - { name: gateway, containerPort: 3000 }
          env:
            - name: CELLRUN_API_KEY
              valueFrom:
                secretKeyRef: { name: cellrun-gateway, key: api-key }
            - { name: CELLRUN_LOG_FORMAT, value: json }
          volumeMounts:
            - { name: state, mountPath: /var/lib/cellrun }
            - { name: keys, mountPath: /var/lib/cellrun-keys, readOnly: true }
            - { name: tmp, mountPath: /tmp }
          startupProbe:
            httpGet: { path: /health, port: gateway }
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /health, port: gateway }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: gateway }
            timeoutSeconds: 10
            failureThreshold: 6 # a restart ends every sandbox
          resources:
            requests: { cpu: "1", memory: 2Gi }
            # Sandboxes have no network until a device plugin gives the pod /dev/net/tun. Request
            # that plugin's resource here.
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            # The default profiles forbid the namespaces and mounts of a sandbox. If you can put files
            # on the nodes, use packaging/gateway/seccomp.json as a Localhost profile.
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
            # Linux mounts a sandbox's /proc only if no part of the container's /proc is covered.
            procMount: Unmasked
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: keys
          secret:
            secretName: cellrun-gateway
            optional: true # only the secrets API needs this key
            items: [{ key: secrets-key, path: secrets.key }]
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: cellrun-gateway
spec:
  selector: { app.kubernetes.io/name: cellrun-gateway }
  ports:
    - { name: gateway, port: 3000, targetPort: gateway }
