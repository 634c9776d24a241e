# A pod with no privileges. The tests give a container engine these same restrictions.
apiVersion: v1
kind: Pod
metadata:
  name: agent
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  shareProcessNamespace: true  # so that the pod's first process reaps the sessions that have ended
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: agent
      image: localhost/shellguard:latest  # from `shellguard image build`. Push it, and name it here
      command: [sh, -ec, "mkdir ~/project; cd ~/project; shellguard doctor"]
      env:
        - {name: HOME, value: /home/agent}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: home, mountPath: /home/agent}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: home, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
