/* The OpenGL types that CUDA's interop headers name, so that no graphics SDK is needed. */
#pragma once
typedef unsigned int GLenum, GLuint;
