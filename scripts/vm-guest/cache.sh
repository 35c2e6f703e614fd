# shellcheck shell=bash
# What scripts/vm and scripts/vm-prepare agree on.

# Debian's name for this machine's CPU.
host_arch() {
    case $(uname -m) in
    x86_64) echo amd64 ;;
    aarch64) echo arm64 ;;
    *) uname -m ;;
    esac
}

# The folder that holds the kernel and initramfs for an architecture.
vm_cache() {
    echo "${XDG_CACHE_HOME:-$HOME/.cache}/reltap/vm-$1"
}
