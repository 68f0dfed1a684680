- id: kubectl-safeguards
  name: kubectl safeguards
  description: Check Kubernetes manifests against the deployment safeguards
  entry: kubectl-safeguards dry-run --quiet
  args: [.]
  language: rust
  files: (?i)\.(ya?ml|json)$
  pass_filenames: false
- id: kubectl-safeguards-fix
  name: kubectl safeguards --fix
  description: Write the safeguards' mutations into Kubernetes manifests, and check the rest
  entry: kubectl-safeguards dry-run --quiet --fix
  args: [.]
  language: rust
  files: (?i)\.(ya?ml|json)$
  pass_filenames: false
