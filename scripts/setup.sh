# Sourced by scripts/run and scripts/test: finds or installs what they need. Says everything on stderr.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

# need PROBE:DEBIAN_PACKAGE... installs the packages whose program, or file, is missing. Returns 1 if it may not.
need() {
  local missing=() pair as_root=()
  for pair; do
    PATH=$PATH:/usr/sbin:/sbin command -v "${pair%%:*}" >/dev/null || [ -e "${pair%%:*}" ] || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || as_root=(sudo -n)
  if command -v apt-get >/dev/null && ${as_root[@]+"${as_root[@]}"} true 2>/dev/null; then
    echo "Installing ${missing[*]}" >&2
    ${as_root[@]+"${as_root[@]}"} env DEBIAN_FRONTEND=noninteractive sh -c \
      'apt-get update -qq; apt-get install -qq -y --no-install-recommends "$@"' - "${missing[@]}" </dev/null >/dev/null && return
  fi
  echo "Missing system packages. On Debian or Ubuntu: sudo apt-get install ${missing[*]}" >&2
  return 1
}

# The system's own Python comes first, because every user can read it.
find_python() {
  local python
  for python in /usr/bin/python3 python3 python3.14 python3.13 python3.12 python3.11; do
    if "$python" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$python"
      return
    fi
    [ "$python" != /usr/bin/python3 ] || [ "$(uname)" != Linux ] || [ -n "${tried:-}" ] || {
      need /nonexistent:python3-venv 2>/dev/null && tried=1 find_python && return
    }
  done
  echo "shellguard needs Python 3.11 or newer, with venv. On Debian or Ubuntu: sudo apt-get install python3-venv" >&2
  return 1
}

# prepare EXTRA makes the virtual environment, again whenever pyproject.toml or the native client has changed.
prepare() {
  local stamp=$venv/installed-${1:-base} python
  [ "$stamp" -nt "$root/pyproject.toml" ] && [ "$stamp" -nt "$root/shellguard/client/native.c" ] && return
  # Without bubblewrap there is still `check`, and Landlock.
  [ "$(uname)" != Linux ] || need bwrap:bubblewrap git:git || true
  if [ ! -x "$venv/bin/pip" ]; then
    python=$(find_python) || exit 125
    echo "Making $venv" >&2
    "$python" -m venv "$venv" >&2 || exit 125
  fi
  "$venv/bin/pip" install -q --disable-pip-version-check -e "$root${1:+[$1]}" </dev/null >&2 || exit 125
  "$venv/bin/python" -m compileall -q "$root/shellguard" >&2
  touch "$stamp" "$venv/installed-base"
}

# Debian 12's plain cargo is too old for a sparse index.
cargo_package() {
  if grep -qx VERSION_CODENAME=bookworm /etc/os-release 2>/dev/null; then echo cargo-web; else echo cargo; fi
}

need_test_tools() {
  [ "$(uname)" != Linux ] || need bwrap:bubblewrap busybox:busybox curl:curl gcc:gcc /usr/include/stdio.h:libc6-dev gdb:gdb \
    git:git ip:iproute2 less:less make:make microsocks:microsocks newuidmap:uidmap node:nodejs npm:npm \
    pdftotext:poppler-utils pkill:procps podman:podman rg:ripgrep runc:runc shfmt:shfmt ssh:openssh-client \
    sshd:openssh-server strace:strace tinyproxy:tinyproxy-bin vi:vim-tiny zsh:zsh /usr/share/i18n/locales/de_DE:locales \
    /usr/lib/python3/dist-packages/httpx:python3-httpx /usr/lib/python3/dist-packages/dns:python3-dnspython gpg:gpg \
    gpg-agent:gpg-agent openssl:openssl mvn:maven /usr/bin/go:golang-go /usr/bin/gem:ruby \
    /usr/bin/bundle:ruby-bundler gh:gh git-lfs:git-lfs javac:default-jdk-headless \
    /usr/lib/python3/dist-packages/requests:python3-requests pg_ctlcluster:postgresql "/usr/bin/cargo:$(cargo_package)"
}

# Both Yarns come from their makers' packages: Debian's runs only with Debian's Node.js, and is the classic one.
need_yarn() {
  [ -e "$venv/yarn/node_modules/berry" ] ||
    npm install --prefix "$venv/yarn" --silent --ignore-scripts --no-bin-links yarn@1 berry@npm:@yarnpkg/cli-dist@4 >&2
}

# Debian lacks these, or has too old a one. The wheel of pip is for the index that pipx is tested against.
need_installers() {
  local folder=$venv/installers
  [ ! -e "$folder/ready" ] || return 0
  npm install --prefix "$folder" --silent --ignore-scripts --no-bin-links pnpm@10 >&2
  "$venv/bin/pip" install -q --disable-pip-version-check --upgrade --target "$folder/python" pipx uv >&2
  "$venv/bin/pip" download -q --disable-pip-version-check -d "$folder/wheels" pip >&2
  touch "$folder/ready"
}

# In a folder of its own, because it is large and the plain tests do without it.
need_ray() {
  [ ! -e "$venv/ray/ready" ] || return 0
  "$venv/bin/pip" install -q --disable-pip-version-check --upgrade --target "$venv/ray" ray==2.61.0 >&2
  chmod -R a+rX "$venv/ray"
  touch "$venv/ray/ready"
}

# A whole Python of its own, with shellguard installed. Delete the folder to move on to a newer one.
need_newest_python() {
  local folder=$venv/newest
  [ ! "$folder/ready" -nt "$root/pyproject.toml" ] || return 0
  command -v micromamba >/dev/null || {
    echo "The newest Python comes from conda-forge, which takes micromamba on PATH." >&2
    return 1
  }
  [ -x "$folder/bin/python" ] || micromamba create -q -y -p "$folder" -c conda-forge python pip >/dev/null
  "$folder/bin/python" -m pip install -q --disable-pip-version-check --root-user-action ignore -e "$root[dev]" </dev/null >&2
  touch "$folder/ready"
}

# The oldest bubblewrap that apt has, unpacked beside the installed one. Debian 12's is 0.8.
need_old_bubblewrap() {
  [ "$(uname)" = Linux ] && [ ! -e "$venv/bubblewrap/usr/bin/bwrap" ] && command -v apt-get >/dev/null || return 0
  mkdir -p "$venv/bubblewrap"
  (
    cd "$venv/bubblewrap"
    [ -n "$(apt-cache madison bubblewrap)" ] || apt-get update -qq
    oldest=$(apt-cache madison bubblewrap | awk '/Packages$/ { print $3 }' | sort -V | head -n 1)
    apt-get -o APT::Sandbox::User=root download -qq "bubblewrap=$oldest"
    dpkg-deb -x bubblewrap_*.deb . && rm bubblewrap_*.deb
  ) >&2
}

# Debian's Docker is unpacked, not installed, so that it starts no service and displaces no other client.
need_docker_daemon() {
  [ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ] || return 0
  PATH=$PATH:/usr/sbin:$venv/docker/usr/sbin:$venv/docker/usr/bin command -v dockerd >/dev/null && return
  echo "Unpacking Docker in $venv/docker" >&2
  mkdir -p "$venv/docker"
  (
    cd "$venv/docker"
    apt-get update -qq || true
    apt-get -o APT::Sandbox::User=root download -qq docker.io containerd
    apt-get -o APT::Sandbox::User=root download -qq docker-cli 2>/dev/null || true  # a package of its own from Debian 13 on
    for package in *.deb; do dpkg-deb -x "$package" . && rm "$package"; done
  ) >&2
}
