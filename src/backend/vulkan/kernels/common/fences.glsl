// The fenced form of a kernel, which needs no flush of the caches from the barriers around it.
//
// It makes earlier kernels' writes visible to itself when it starts, and its own writes available to the queue family
// when it ends. Vulkan's memory model asks for both, and for accesses that are not private. A pair of fences costs less
// than coherent buffers, which would fence every access.

#if FENCED
#pragma use_vulkan_memory_model

void kernel_main();

void main() {
  memoryBarrier(gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, gl_SemanticsAcquire | gl_SemanticsMakeVisible);
  kernel_main();
  memoryBarrier(gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, gl_SemanticsRelease | gl_SemanticsMakeAvailable);
}

#define main kernel_main
#endif
