#!/bin/sh
# Installs kubectl-safeguards. Everything is inside one pair of braces, so a truncated download runs nothing.
{
set -eu

# Where releases are published. Packaging fills this in; a checkout has none, and builds from source.
RELEASES=''

usage() {
  cat <<TEXT
Usage: install.sh [--prefix DIR] [--version VERSION] [--base-url URL] [--uninstall]

  --prefix DIR       Install into DIR/bin (default: ~/.local)
  --version VERSION  Install this release (default: the latest)
  --base-url URL     The folder that holds the release's archives and checksums.txt
  --uninstall        Remove what this installed. Clusters are not touched
TEXT
}

fail() {
  printf 'install.sh: %s\n' "$1" >&2
  exit 1
}

has() { command -v "$1" >/dev/null 2>&1; }

platform() {
  case "$(uname -s) $(uname -m)" in
    'Linux x86_64') echo linux_amd64 ;;
    'Linux aarch64' | 'Linux arm64') echo linux_arm64 ;;
    'Darwin x86_64') echo darwin_amd64 ;;
    'Darwin arm64') echo darwin_arm64 ;;
    *) fail "this script has no release for $(uname -s) on $(uname -m). On Windows use Krew; elsewhere, cargo install" ;;
  esac
}

fetch() {
  if has curl; then
    curl --fail --silent --show-error --location --output "$work/$1" "$base_url/$1"
  elif has wget; then
    wget -q -O "$work/$1" "$base_url/$1"
  else
    fail 'downloading needs curl or wget'
  fi || fail "cannot download $base_url/$1"
}

sha256() {
  if has sha256sum; then
    sha256sum <"$1"
  elif has shasum; then
    shasum -a 256 <"$1"
  else
    fail 'verifying the download needs sha256sum or shasum'
  fi
}

download() {
  archive=kubectl-safeguards_$(platform).tar.gz
  fetch checksums.txt
  fetch "$archive"
  actual=$(sha256 "$work/$archive")
  grep -qxF "${actual%% *}  $archive" "$work/checksums.txt" || fail "$archive does not match its checksum; nothing was installed"
  mkdir "$work/bin"
  tar -xzf "$work/$archive" -C "$work/bin" kubectl-safeguards || fail "cannot unpack $archive"
}

build() {
  checkout=$(dirname -- "$0")
  grep -qs '^name = "kubectl-safeguards"' "$checkout/Cargo.toml" || fail 'no release location is known: pass --base-url, or run this in a checkout'
  has cargo || fail 'building from source needs Rust and a C compiler'
  echo 'Building from source; this takes a few minutes.'
  PATH=$work/bin:$PATH cargo install --quiet --locked --path "$checkout" --root "$work" || fail 'the build failed'
}

# Staged beside its destination, so that the rename is atomic and the program can be tried where it will run.
install_staged() {
  staged=$bin/.kubectl-safeguards.$$
  cp "$work/bin/kubectl-safeguards" "$staged"
  chmod 755 "$staged"
  found=$("$staged" --version) || fail 'the new program does not run on this machine; nothing was installed'
  [ -z "$version" ] || [ "${found##* }" = "$version" ] || fail "that is version ${found##* }, not $version; nothing was installed"
  "$staged" completion kubectl >"$staged.shim"
  chmod 755 "$staged.shim"
  mv -f "$staged.shim" "$bin/kubectl_complete-safeguards"
  mv -f "$staged" "$bin/kubectl-safeguards"
  printf 'Installed %s in %s\n' "$found" "$bin"
}

prefix='' version='' base_url='' uninstall=''
while [ $# -gt 0 ]; do
  case $1 in
    --prefix=* | --version=* | --base-url=*) option=${1%%=*} value=${1#*=} ;;
    --prefix | --version | --base-url)
      [ $# -ge 2 ] || fail "$1 needs a value"
      option=$1 value=$2
      shift ;;
    *) option=$1 ;;
  esac
  shift
  case $option in
    --prefix) prefix=$value ;;
    --version) version=${value#v} ;;
    --base-url) base_url=${value%/} ;;
    --uninstall) uninstall=yes ;;
    -h | --help) usage; exit 0 ;;
    *) usage >&2; fail "unknown option $option" ;;
  esac
done
[ "$version" != latest ] || version=''
prefix=${prefix:-$HOME/.local}
bin=${prefix%/}/bin

if [ -n "$uninstall" ]; then
  [ -e "$bin/kubectl-safeguards" ] || fail "kubectl-safeguards is not in $bin; pass the --prefix that it was installed with"
  rm -f "$bin/kubectl-safeguards" "$bin/kubectl_complete-safeguards" || fail "cannot write to $bin"
  printf 'Removed kubectl-safeguards from %s\n' "$bin"
  exit 0
fi

{ mkdir -p "$bin" 2>/dev/null && [ -w "$bin" ]; } || fail "cannot write to $bin; choose another --prefix"
work=$(mktemp -d)
trap 'rm -rf "$work" "$bin/.kubectl-safeguards.$$" "$bin/.kubectl-safeguards.$$.shim"' EXIT
trap 'exit 1' HUP INT TERM

if [ -z "$base_url" ] && [ -n "$RELEASES" ]; then
  if [ -n "$version" ]; then base_url=$RELEASES/download/v$version; else base_url=$RELEASES/latest/download; fi
fi
if [ -n "$base_url" ]; then download; else build; fi
install_staged

case :$PATH: in
  *:"$bin":*) echo 'Try: kubectl safeguards --help' ;;
  *) printf '%s is not on your PATH, so kubectl will not find it. Add it in your shell profile.\n' "$bin" ;;
esac
}
