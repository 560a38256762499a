// CUDA's vector types, such as `float3`, and the functions that make them.
//
// A kernel that defines its own is built with GF_OWN_VECTOR_TYPES.

#ifndef GF_OWN_VECTOR_TYPES
#define GF_VECTOR_TYPES(NAME, T)                                               \
    struct NAME##1 { T x; };                                                   \
    struct NAME##2 { T x, y; };                                                \
    struct NAME##3 { T x, y, z; };                                             \
    struct NAME##4 { T x, y, z, w; };                                          \
    inline NAME##1 make_##NAME##1(T x) { return {x}; }                         \
    inline NAME##2 make_##NAME##2(T x, T y) { return {x, y}; }                 \
    inline NAME##3 make_##NAME##3(T x, T y, T z) { return {x, y, z}; }         \
    inline NAME##4 make_##NAME##4(T x, T y, T z, T w) { return {x, y, z, w}; }
GF_VECTOR_TYPES(char, signed char)
GF_VECTOR_TYPES(uchar, unsigned char)
GF_VECTOR_TYPES(short, short)
GF_VECTOR_TYPES(ushort, unsigned short)
GF_VECTOR_TYPES(int, int)
GF_VECTOR_TYPES(uint, unsigned)
GF_VECTOR_TYPES(long, long)
GF_VECTOR_TYPES(ulong, unsigned long)
GF_VECTOR_TYPES(longlong, long long)
GF_VECTOR_TYPES(ulonglong, unsigned long long)
GF_VECTOR_TYPES(float, float)
GF_VECTOR_TYPES(double, double)
#endif
