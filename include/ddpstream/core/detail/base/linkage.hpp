#pragma once

// The bodies of the larger functions that are no templates lie in `impl` folders, and are marked
// DDPSTREAM_INLINE. By default each header includes its own at its end. With DDPSTREAM_COMPILED it
// does not, and the program links the files in `compiled`, which build them once.
#ifdef DDPSTREAM_COMPILED
#define DDPSTREAM_INLINE
#else
#define DDPSTREAM_INLINE inline
#endif

// Declares a function or class as a template without arguments. The compiler instantiates
// everything that an inline function uses, even in a program that never calls it, and defers that
// for a template. The layers that <ddpstream/ddpstream.hpp> always includes use it for their
// expensive functions.
#define DDPSTREAM_LAZY template <class = void>
