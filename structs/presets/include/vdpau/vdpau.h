/* The VDPAU types that CUDA's interop headers name, so that no graphics SDK is needed. */
#pragma once
typedef unsigned int VdpDevice, VdpOutputSurface, VdpVideoSurface;
/* A function type, of which CUDA takes only the address. */
typedef void VdpGetProcAddress;
