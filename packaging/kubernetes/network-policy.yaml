# Allows traffic into cellrun's pods only from pods labelled cellrun-client. Allows traffic out to
# DNS and the internet, but not to private or link-local addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cellrun
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: cellrun }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { cellrun-client: "true" }
      ports:
        - { port: 49999 }
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
      ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
