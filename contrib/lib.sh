# shellcheck shell=bash
# What contrib/quickstart, contrib/test and contrib/lint share: messages, Debian packages and
# out-of-tree builds. Source it from bash; that defines names and does nothing else.

WEFT_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# shellcheck disable=SC2034  # read by the scripts that source this file
BUILD_PACKAGES=(autoconf automake g++ gcc libc6-dev libfabric-dev libibverbs-dev libinih-dev
                libjansson-dev libnuma-dev librdmacm-dev libtool make nettle-dev pkgconf)
# shellcheck disable=SC2034
LINT_PACKAGES=(clang-format clang-tidy flake8 mypy python3 shellcheck)

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# install_packages PACKAGE...: installs those that are missing, as root or with sudo.
install_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)

    if ! command -v apt-get >/dev/null; then
        say "there is no apt here, so the equivalents of these must be installed already: $*"
        return
    fi

    for package; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            die "packages are missing and so is sudo; as root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi

    say "installing ${missing[*]}"
    # One unreachable repository fails the update, yet the others may have what we need.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        die "apt could not install ${missing[*]}; its own message is above"
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output

    output=$("$@" 2>&1) && return
    printf '%s\n' "$output" >&2
    return 1
}

# configure_tree FOLDER [OPTION...]: configures a build folder, unless it already has these options.
configure_tree() (
    local folder=$1
    shift

    [[ -x $WEFT_ROOT/configure ]] || quietly "$WEFT_ROOT/autogen.sh" || exit
    mkdir -p "$folder" && cd "$folder" || exit
    [[ -e Makefile && -e configure.options && $(<configure.options) == "$*" ]] && exit

    # Objects that were compiled with other options would not be rebuilt.
    [[ -e Makefile ]] && make clean &>/dev/null
    rm -f configure.options
    quietly "$(realpath --relative-to=. "$WEFT_ROOT")/configure" "$@" || exit
    printf '%s\n' "$*" >configure.options
)

# make_in FOLDER [ARGUMENT...]: runs make there, on every core, printing only what goes wrong.
make_in() {
    local folder=$1
    shift
    quietly make -C "$folder" -s -j"$(nproc)" "$@"
}
