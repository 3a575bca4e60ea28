// Declares a kernel's buffers by name. Their bindings and access come from its params; the shader adds their types.

#define READ_ONLY readonly
#define WRITE_ONLY writeonly
#define READ_WRITE

// In a kernel's fenced form (fences.glsl) every buffer is nonprivate, and the qualifier may not be repeated.
#if FENCED
#define NONPRIVATE_IF_FENCED nonprivate
#define NONPRIVATE
#else
#define NONPRIVATE_IF_FENCED
#define NONPRIVATE nonprivate
#endif

// To be followed by the members, in braces.
#define BUFFER_BLOCK(name, view) \
  layout(binding = BINDING_OF_##name) NONPRIVATE_IF_FENCED ACCESS_TO_##name buffer name##_as_##view

// An array that has the buffer's name, or a further one of another type, whose name starts like the buffer's.
#define BUFFER(type, name) BUFFER_AS(name, type, name)
#define BUFFER_AS(name, type, view) \
  BUFFER_BLOCK(name, view) { type view[]; }
