# The template of the Krew manifest. `.ci/package archive` fills in each @NAME@ and drops unbuilt platforms.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: safeguards
spec:
  version: v@VERSION@
  homepage: "@REPOSITORY@"
  shortDescription: Warn about, repair or refuse bad workloads
  description: |
    Brings AKS Deployment Safeguards to any cluster. Installs an admission
    webhook that checks probes, resource requests, image tags and the Pod
    Security Standards, and gives the same verdicts for files or live objects
    before a rollout.
  caveats: |
    For completion, save the output of `kubectl safeguards completion kubectl`
    as an executable named kubectl_complete-safeguards on your PATH.
  platforms:
    - uri: "@DOWNLOADS@/kubectl-safeguards_linux_amd64.tar.gz"
      sha256: "@SHA256_linux_amd64@"
      selector:
        matchLabels: {os: linux, arch: amd64}
      bin: kubectl-safeguards
    - uri: "@DOWNLOADS@/kubectl-safeguards_linux_arm64.tar.gz"
      sha256: "@SHA256_linux_arm64@"
      selector:
        matchLabels: {os: linux, arch: arm64}
      bin: kubectl-safeguards
    - uri: "@DOWNLOADS@/kubectl-safeguards_darwin_amd64.tar.gz"
      sha256: "@SHA256_darwin_amd64@"
      selector:
        matchLabels: {os: darwin, arch: amd64}
      bin: kubectl-safeguards
    - uri: "@DOWNLOADS@/kubectl-safeguards_darwin_arm64.tar.gz"
      sha256: "@SHA256_darwin_arm64@"
      selector:
        matchLabels: {os: darwin, arch: arm64}
      bin: kubectl-safeguards
    - uri: "@DOWNLOADS@/kubectl-safeguards_windows_amd64.tar.gz"
      sha256: "@SHA256_windows_amd64@"
      selector:
        matchLabels: {os: windows, arch: amd64}
      bin: kubectl-safeguards.exe
