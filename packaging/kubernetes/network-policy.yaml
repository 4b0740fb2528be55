# In: pods labelled cellrun-client. Out: DNS and the internet, but no private or link-local address.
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
