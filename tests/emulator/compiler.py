"""Compile CUDA source into a shared library with g++, cached on disk."""

import fcntl
import hashlib
import os
import platform
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.emulator.card import EmulatorError

NATIVE = Path(__file__).parent / "native"
CACHE = Path(os.environ.get("GPUBOOST_EMULATOR_CACHE") or NATIVE.parents[2] / ".emulator_cache")

COMMON_FLAGS = ["-std=c++17", "-fPIC", "-fno-plt", "-fvisibility=hidden", "-U_FORTIFY_SOURCE"]
KERNEL_FLAGS = [
    *COMMON_FLAGS,
    *("-O1", "-g1", "-fno-exceptions", "-fno-threadsafe-statics", "-fno-gnu-unique"),
    *("-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing", "-fsigned-char"),
    *("-Werror=return-type", "-Wno-narrowing"),
    # engine.cpp supplies what these call, in place of the sanitizers' own libraries.
    "-fsanitize=thread,alignment,bounds,integer-divide-by-zero,shift-exponent",
    "-fno-sanitize-recover=all",
    "--param=tsan-instrument-func-entry-exit=0",
    "--param=tsan-distinguish-volatile=1",
]

KERNEL = re.compile(
    r"__global__\s+(?:__launch_bounds__\s*\((?P<before>[^{;]*?)\)\s*)?void\s+"
    r"(?:__launch_bounds__\s*\((?P<after>[^{;]*?)\)\s*)?(?P<name>\w+)\s*\("
)
DYNAMIC_SHARED = re.compile(r"\bextern\s+__shared__\s+([^;]*?)(\w+)\s*\[\s*\]\s*;")
STATIC_SHARED = re.compile(r"(?:\bstatic\s+)?\b__shared__\s+([^;]*);")
ALIGNMENT = re.compile(r"__attribute__\(\(aligned\(.*?\)\)\)|alignas\(.*?\)")
BRACKETED = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")
TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
FLOAT32_INSTRUCTION = re.compile(
    r"^\t(?:(?:add|sub|mul|div|sqrt|min|max|u?comi|cmp\w*|cvtsd2)ss|cvtss2sd)\t.*$", re.MULTILINE
)


@cache
def engine_library():
    def build(folder):
        _gxx(*COMMON_FLAGS, "-O2", "-shared", NATIVE / "engine.cpp", "-o", folder / "built.so")

    return _cached("engine", "", build)


def kernel_library(source):
    def build(folder):
        header = ("-include", NATIVE / "device.h")
        expanded = _gxx("-std=c++17", "-E", "-nostdinc", *header, "-xc++", "-", text=source)
        plain = _as_plain_cpp(expanded)
        assembly = _gxx(*KERNEL_FLAGS, "-S", "-xc++-cpp-output", "-", "-o", "-", text=plain)
        (folder / "kernels.s").write_text(_flush_float32(assembly))
        link = ("-shared", "-Wl,-z,defs,--wrap=memcpy,--wrap=memset", engine_library())
        _gxx(folder / "kernels.s", *link, "-o", folder / "built.so")

    return _cached("kernels", source, build)


def describe_site(library, offset, source):
    """The lines of `source` that led to the call returning at `offset`, innermost first."""
    command = ["addr2line", "--inlines", "-e", library, hex(offset - 1)]
    places = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = _numbered_lines(source)
    found = re.findall(r"([^/\n]+):(\d+)", places)
    return "".join(
        f"\n  {name}:{number}: {lines[name, int(number)]}"
        for name, number in found
        if (name, int(number)) in lines
    )


def _numbered_lines(source):
    lines, name, number = {}, "<stdin>", 1
    for line in source.splitlines():
        if directive := re.match(r'#line (\d+) "(?:.*/)?(.*)"', line):
            name, number = directive[2], int(directive[1])
        else:
            lines[name, number] = line.strip()
            number += 1
    return lines


def _gxx(*arguments, text=None):
    done = subprocess.run(["g++", *arguments], input=text, capture_output=True, text=True)
    if done.returncode:
        raise EmulatorError(f"g++ failed:\n{done.stderr[:6000]}")
    return done.stdout


@cache
def _toolchain():
    files = [Path(__file__), *sorted(NATIVE.iterdir())]
    return f"{CACHE} {_gxx('--version')}".encode() + b"".join(file.read_bytes() for file in files)


def _cached(prefix, source, build):
    digest = hashlib.sha256(_toolchain() + source.encode()).hexdigest()[:24]
    library = CACHE / f"{prefix}-{digest}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with library.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                    build(Path(folder))
                    (Path(folder) / "built.so").replace(library)
    return library


def _as_plain_cpp(source):
    """Rewrite what macros cannot, keeping line numbers, and describe each kernel to Python."""
    entries = {}

    def kernel(match):
        name, bounds = match["name"], match["before"] or match["after"] or ""
        entries[name] = (
            f'extern "C" __attribute__((visibility("default"))) const emulator::Kernel '
            f"emulator_kernel_{name} = emulator::Entry<{name}>::describe({bounds});\n"
        )
        return f"__attribute__((noinline)) void {name}(" + "\n" * match[0].count("\n")

    def dynamic_shared(match):
        element = ALIGNMENT.sub("", match[1])
        return f"static {element}* const {match[2]} = ({element}*)emulator_dynamic_shared();"

    source = KERNEL.sub(kernel, source)
    source = DYNAMIC_SHARED.sub(dynamic_shared, source)
    source = STATIC_SHARED.sub(_static_shared, source)
    source = re.sub(r"\b__noinline__\b", "__attribute__((noinline))", source)
    return source + "".join(entries.values())


def _static_shared(match):
    """Give each variable an allocation of its own; a struct lets g++ work out the types."""
    bare = match[1]
    for nested in (BRACKETED, TEMPLATE_ARGUMENTS):
        while nested.search(bare):
            bare = nested.sub(" ", bare)
    holder = f"emulator_shared_{match.start()}"
    code = f"struct {holder} {{ {match[1]}; }};"
    for declarator in bare.split(","):
        name = re.findall(r"\w+", declarator)[-1]
        member = f"{holder}::{name}"
        code += (
            f" static auto& {name} = *(decltype({member})*)"
            f"emulator_reserve_shared(sizeof({member}), alignof({holder}));"
            f" emulator_use_shared(&{name});"
        )
    return code


def _flush_float32(assembly):
    """Do as -ftz=true does. x86's flag also flushes float64, so set it around each instruction."""
    if platform.machine() != "x86_64":
        return assembly
    wrapped = FLOAT32_INSTRUCTION.sub(
        r"\tldmxcsr .Lflushing(%rip)\n\g<0>\n\tldmxcsr .Lgradual(%rip)", assembly
    )
    return wrapped + "\t.section .rodata\n.Lflushing: .long 0x9fc0\n.Lgradual: .long 0x1f80\n"
