#pragma once

// The part of libtorch that Troupe uses. It is precompiled, and only files named torch_*.cpp include it.

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/autograd.h>
