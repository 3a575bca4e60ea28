"""A program for the emulator that calls HIP's runtime: hip_client.py CODE_OBJECT STATEMENTS"""

import sys
from ctypes import CDLL, addressof, byref, c_size_t, c_uint32, c_uint64, c_void_p, create_string_buffer, pointer
from pathlib import Path

WORDS = 64
BYTES = c_size_t(4 * WORDS)
MEMCPY_DEFAULT, GLOBAL_CAPTURE = 4, 0
runtime = CDLL("libamdhip64.so.7")


def hip(name, *arguments):
    """A refusal ends the program, which prints the call and the error's number."""
    if status := getattr(runtime, f"hip{name}")(*arguments):
        sys.exit(f"{name} gives {status}")


def made(name, *arguments):
    handle = c_void_p()
    hip(name, byref(handle), *arguments)
    return handle


def new_stream():
    return made("StreamCreateWithFlags", 1)


def text_of(name):
    text = create_string_buffer(256)
    hip(name, text, len(text), 0)
    return text.value.decode()


def free_mebibytes():
    free, total = c_size_t(), c_size_t()
    hip("MemGetInfo", byref(free), byref(total))
    return free.value >> 20


def launch(name, target, source, on=None, groups=1, threads=WORDS, shared=4 * WORDS, size=None):
    """With a size, the argument goes through `extra`."""
    argument = (c_uint64 * 3)(target.value, source.value)
    length = c_size_t(size or 0)
    each = pointer(pointer(argument)) if size is None else None
    extra = size and (c_void_p * 5)(1, addressof(argument), 2, addressof(length), 3)
    kernel = made("ModuleGetFunction", module, name.encode())
    hip("ModuleLaunchKernel", kernel, groups, 1, 1, threads, 1, 1, shared, on or first, each, extra)


def order(earlier, later):
    hip("EventRecord", event, earlier)
    hip("StreamWaitEvent", later, event, 0)


def begin_capture():
    hip("StreamBeginCapture", first, GLOBAL_CAPTURE)


def end_capture():
    graph = c_void_p()
    hip("StreamEndCapture", first, byref(graph))
    executable = made("GraphInstantiateWithFlags", graph, c_uint64(0))
    hip("GraphDestroy", graph)
    return executable


def words_at(place):
    return list((c_uint32 * WORDS).from_address(place.value))


def show(buffer):
    hip("MemcpyAsync", pinned, buffer, BYTES, MEMCPY_DEFAULT, first)
    hip("StreamSynchronize", first)
    print(words_at(pinned))


def close(*buffers):
    for buffer in buffers:
        hip("Free", buffer)
    hip("HostFree", pinned)
    hip("ModuleUnload", module)
    hip("EventDestroy", event)
    hip("StreamDestroy", first)
    hip("StreamDestroy", second)


hip("Init", 0)
module = made("ModuleLoadData", Path(sys.argv[1]).read_bytes())
first, second, event = new_stream(), new_stream(), made("EventCreateWithFlags", 0)
a, b, c = (made("Malloc", BYTES) for _ in range(3))
pinned = made("HostMalloc", BYTES, 0)
hip("MemcpyAsync", a, (c_uint32 * WORDS)(*range(WORDS)), BYTES, MEMCPY_DEFAULT, first)
exec(sys.argv[2])
