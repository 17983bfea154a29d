// Runs .NET inside a C program, through the runtime's own hosting interface.

#ifndef DOTNET_HOST_H
#define DOTNET_HOST_H

// Cast it to the method's real signature.
typedef void (*dotnet_fn)(void);

// An [UnmanagedCallersOnly] method of `type` ("Namespace.Class, Assembly") in the .dll at the
// absolute path `assembly`, or NULL after printing why not. DOTNET_ROOT locates the runtime, which
// the first call starts.
dotnet_fn dotnet_function(const char *assembly, const char *type, const char *method);

#endif
