"""Derives the binary interface of a set of headers, as a table of facts.

Clang's syntax tree and macro list say which names exist, so none is listed by hand. A generated
probe then prints what the compiler makes of each. The probe is C++, whose typeid spells a type
with every typedef resolved. A fact's key is its kind and name, as in "field ucp_dt_iov.length".
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterator

Facts = dict[str, str]
Node = dict[str, Any]

PUBLIC_NAME = re.compile(r"_*uc[mpstx]_", re.IGNORECASE)
PRIVATE_MACRO = re.compile(r"^_|_H_?$")  # helpers and include guards
TYPE_WORDS = {"sizeof", "void", "char", "int", "long", "unsigned", "size_t", "uintptr_t"}

# A macro with arguments has no value until it is given some. Clients compile these ones in.
SAMPLES = {
    "ucp/api/ucp.h": [
        "ucp_dt_make_contig(24)", "ucp_dt_make_iov()", "ucp_dt_make_sgl()", "UCP_VERSION(3, 5)",
    ],
    "uct/api/uct.h": ["UCT_VERSION(3, 5)", "&uct_recv_desc(4096)"],
    "ucs/sys/compiler_def.h": ["UCS_BIT(63)", "UCS_MASK(0)", "UCS_MASK(63)"],
    "ucs/type/cpu_set.h": ["UCS_CPUELT(131)", "UCS_CPUMASK(131)"],
    "ucs/type/status.h": [
        f"{macro}(UCS_STATUS_PTR({value}))"
        for macro in ("UCS_PTR_IS_ERR", "UCS_PTR_IS_PTR", "UCS_PTR_STATUS")
        for value in (-101, -100, -1, 0, 1, 4096)
    ],
}

PROBE = r"""
#include <cstddef>
#include <cxxabi.h>
#include <iostream>
#include <string>
#include <typeinfo>

template <class T> struct box {}; // lets typeid see qualifiers and incomplete types

template <class T> std::string spell()
{
    std::string name = abi::__cxa_demangle(typeid(box<T>).name(), nullptr, nullptr, nullptr);
    return name.substr(4, name.size() - 5);
}

// offsetof() cannot locate a bit-field, so set it to 1 and look for that bit.
#define BIT_OFFSET(T, field) "bit " << ({ T object{}; object.field = 1; first_bit(&object); })

size_t first_bit(const void *object)
{
    auto byte = static_cast<const unsigned char *>(object);
    return *byte ? __builtin_ctz(*byte) : 8 + first_bit(byte + 1);
}

template <class T> auto show(T value) { return +value; }
template <class T> auto show(T *value) { return reinterpret_cast<size_t>(value); }
auto show(const char *value) { return '"' + std::string(value) + '"'; }
"""


def run(*command: str | Path, stdin: str = "") -> str:
    """Returns a command's output, or ends the test with its complaint."""
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def list_headers(include: Path) -> list[str]:
    """Those of UCX's API. The transport interface, in weft/, is Weft's own."""
    return sorted(str(path.relative_to(include)) for path in include.glob("uc?/**/*.h"))


def includes(headers: list[str]) -> str:
    # UCX's tl.h refuses to come before uct.h.
    ordered = sorted(headers, key=lambda header: header == "uct/api/tl.h")
    return "".join(f"#include <{header}>\n" for header in ordered)


def fields(record: Node, base: str = "") -> Iterator[tuple[str, Node]]:
    """Yields each field with its path, descending into structures that have no name."""
    unnamed: Node = {}
    for node in record.get("inner", []):
        if node["kind"] == "RecordDecl":
            unnamed = node
        elif node["kind"] == "FieldDecl" and "name" not in node:
            yield from fields(unnamed, base)
        elif node["kind"] == "FieldDecl":
            yield base + node["name"], node
            if re.fullmatch(r"\w+ .*\(unnamed .*\)", node["type"]["qualType"]):
                yield from fields(unnamed, f"{base}{node['name']}.")


def declarations(tree: list[Node]) -> Iterator[tuple[str, str]]:
    """Yields each declared fact's key, and the C++ that prints its value."""
    typedef_names = {
        inner["ownedTagDecl"]["id"]: node["name"]
        for node in tree if node["kind"] == "TypedefDecl"
        for inner in node["inner"] if "ownedTagDecl" in inner
    }

    for node in tree:
        kind = node["kind"]
        name: str = node.get("name", typedef_names.get(node["id"], ""))
        members = node.get("inner", [])

        for member in members:
            if member["kind"] == "EnumConstantDecl" and PUBLIC_NAME.match(member["name"]):
                yield f"enumerator {member['name']}", f"show({member['name']})"

        if not PUBLIC_NAME.match(name):
            continue
        if kind == "TypedefDecl":
            yield f"typedef {name}", f"spell<{name}>()"
        elif kind in ("FunctionDecl", "VarDecl"):
            linked = "function" if kind == "FunctionDecl" else "variable"
            label = "inline" if node.get("storageClass") == "static" else linked
            yield f"{label} {name}", f"spell<decltype({name})>()"
        elif node.get("completeDefinition") or (kind == "EnumDecl" and members):
            spelled = f"{node.get('tagUsed', 'enum')} {name}" if "name" in node else name
            yield f"size {name}", f'sizeof({spelled}) << " aligned " << alignof({spelled})'
            for path, field in fields(node):
                locate = "BIT_OFFSET" if field.get("isBitfield") else "offsetof"
                yield (f"field {name}.{path}", f'{locate}({spelled}, {path}) << " " << '
                       f"spell<decltype((({spelled} *)0)->{path})>()")


def macros(clang: list[str], source: str, known: set[str]) -> Iterator[tuple[str, str]]:
    """Yields the same for macros. A constant expands to nothing but literals and known words."""
    defined = re.findall(r"^#define (\w+)(\(?)", run(*clang, "-E", "-dM", stdin=source), re.M)
    public = {name: bool(arguments) for name, arguments in defined
              if PUBLIC_NAME.match(name) and not PRIVATE_MACRO.search(name)}
    uses = "".join(f'@"{name}" {name}\n' for name in public)
    expanded = run(*clang, "-E", "-P", stdin=source + uses)

    for name, text in re.findall(r'^@"(\w+)"(.*)', expanded, re.M):
        code = re.sub(r'"[^"]*"', "0", text)
        if (not public[name] and re.search(r"\d|\bUC", code) and not re.search(r"[{},;]", code)
                and set(re.findall(r"\b[A-Za-z_]\w*", code)) <= known):
            yield f"constant {name}", f"show({name})"
        else:
            yield f"macro {name}", '"defined"'


def syntax_tree(clang: list[str], source: str) -> list[Node]:
    tree = json.loads(run(*clang, "-fsyntax-only", "-Xclang", "-ast-dump=json", stdin=source))
    return list(tree["inner"])


def symbols(include: Path, headers: list[str]) -> set[str]:
    """Returns the functions and variables that some headers declare, for a library to define."""
    clang = ["clang", "-D_GNU_SOURCE", "-w", f"-I{include}", f"-I{include}/weft", "-xc", "-"]
    return {key.split()[1] for key, _ in declarations(syntax_tree(clang, includes(headers)))
            if key.startswith(("function ", "variable "))}


def derive(include: Path, headers: list[str]) -> Facts:
    """Returns the facts of some headers under a folder, and of those that they include."""
    source = includes(headers)
    flags = ["-D_GNU_SOURCE", "-w", f"-I{include}"]
    clang = ["clang", *flags, "-xc", "-"]

    probes = dict(declarations(syntax_tree(clang, source)))
    known = {key.split()[1] for key in probes if key.startswith(("enumerator ", "typedef "))}
    probes.update(macros(clang, source, known | TYPE_WORDS))
    for header in headers:
        probes[f"header {header}"] = '"installed"'
        probes.update({f"value {use}": f"show({use})" for use in SAMPLES.get(header, [])})

    body = "".join(f'std::cout << "{key}\\t" << {value} << "\\n";\n'
                   for key, value in probes.items())
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe")
        run("clang++", *flags, "-std=gnu++17", "-o", probe, "-xc++", "-",
            stdin=f"{source}{PROBE}int main()\n{{\n{body}}}\n")
        return parse(run(probe))


def parse(table: str) -> Facts:
    """Reads lines of a key, a tab and a value."""
    rows = (line.split("\t") for line in table.splitlines() if line and not line.startswith("#"))
    return {key: value.strip() for key, value in rows}


def load(name: str) -> Facts:
    """Reads a table that lies beside this file."""
    return parse(Path(__file__).with_name(name).read_text())


def report(problems: list[str], success: str) -> None:
    print("\n".join(problems) or success)
    sys.exit(1 if problems else 0)
