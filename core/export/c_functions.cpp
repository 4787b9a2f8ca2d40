#include "core/export/c_functions.hpp"

#include <map>

namespace troupe {

std::string_view c_function(std::string_view name) {
  static const std::map<std::string_view, std::string_view> sources{{"linear", R"(
/* Eight sums run side by side, so that a compiler may keep them in vectors. */
static void linear(const float *x, const float *weight, const float *bias, long lines, long inputs,
                   long outputs, float *y) {
  for (long line = 0; line < lines; ++line, x += inputs) {
    for (long unit = 0; unit < outputs; ++unit) {
      const float *row = weight + unit * inputs;
      float sums[8] = {0};
      long i = 0;
      for (; i + 8 <= inputs; i += 8) {
        for (int j = 0; j < 8; ++j) sums[j] += x[i + j] * row[i + j];
      }
      for (; i < inputs; ++i) sums[0] += x[i] * row[i];
      for (int j = 1; j < 8; ++j) sums[0] += sums[j];
      *y++ = sums[0] + bias[unit];
    }
  }
}
)"},
                                                                    {"matmul", R"(
static void matmul(const float *a, const float *b, long count, long m, long k, long n, float *y) {
  for (long row = 0; row < count * m; ++row, a += k, y += n) {
    const float *own = b + row / m * k * n;
    for (long j = 0; j < n; ++j) y[j] = 0;
    for (long i = 0; i < k; ++i) {
      for (long j = 0; j < n; ++j) y[j] += a[i] * own[i * n + j];
    }
  }
}
)"},
                                                                    {"convolution", R"(
/* `at` has the count of images; their height, width and channels; those of the result; and down and across,
   the kernel, the stride and the padding. */
static void convolution(const float *x, const float *weight, const float *bias, const long *at, float *y) {
  const long height = at[1], width = at[2], inputs = at[3], outputs = at[6], area = at[7] * at[8];
  for (long pixel = 0; pixel < at[0] * at[4] * at[5]; ++pixel, y += outputs) {
    const float *image = x + pixel / (at[4] * at[5]) * height * width * inputs;
    for (long unit = 0; unit < outputs; ++unit) y[unit] = bias[unit];
    for (long tap = 0; tap < area; ++tap) {
      const long down = pixel / at[5] % at[4] * at[9] + tap / at[8] - at[11];
      const long across = pixel % at[5] * at[10] + tap % at[8] - at[12];
      if (down < 0 || down >= height || across < 0 || across >= width) continue;
      const float *seen = image + (down * width + across) * inputs;
      for (long unit = 0; unit < outputs; ++unit) {
        float sum = 0;
        for (long i = 0; i < inputs; ++i) sum += seen[i] * weight[(unit * inputs + i) * area + tap];
        y[unit] += sum;
      }
    }
  }
}
)"},
                                                                    {"pool", R"(
/* `at` has the count of images; their height, width and channels; those of the result; and down and across,
   the kernel, the stride and the padding. */
static void pool(const float *x, int averages, const long *at, float *y) {
  const long height = at[1], width = at[2], channels = at[3], area = at[7] * at[8];
  for (long pixel = 0; pixel < at[0] * at[4] * at[5]; ++pixel, y += channels) {
    const float *image = x + pixel / (at[4] * at[5]) * height * width * channels;
    for (long i = 0; i < channels; ++i) y[i] = averages ? 0 : -INFINITY;
    for (long tap = 0; tap < area; ++tap) {
      const long down = pixel / at[5] % at[4] * at[9] + tap / at[8] - at[11];
      const long across = pixel % at[5] * at[10] + tap % at[8] - at[12];
      if (down < 0 || down >= height || across < 0 || across >= width) continue;
      const float *seen = image + (down * width + across) * channels;
      for (long i = 0; i < channels; ++i) y[i] = averages ? y[i] + seen[i] / (float)area : fmaxf(y[i], seen[i]);
    }
  }
}
)"},
                                                                    {"normalise", R"(
static void normalise(const float *x, const float *weight, const float *bias, long lines, long size,
                      int centred, float epsilon, float *y) {
  for (long line = 0; line < lines; ++line, x += size, y += size) {
    float mean = 0, squares = 0;
    for (long i = 0; centred && i < size; ++i) mean += x[i];
    mean /= (float)size;
    for (long i = 0; i < size; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const float scale = 1 / sqrtf(squares / (float)size + epsilon);
    for (long i = 0; i < size; ++i) y[i] = (x[i] - mean) * scale * weight[i] + bias[i];
  }
}
)"},
                                                                    {"softmax", R"(
static void softmax(const float *x, long lines, long size, float *y) {
  for (long line = 0; line < lines; ++line, x += size, y += size) {
    float top = -INFINITY, sum = 0;
    for (long i = 0; i < size; ++i) top = fmaxf(top, x[i]);
    for (long i = 0; i < size; ++i) sum += y[i] = top == -INFINITY ? 0 : expf(x[i] - top);
    for (long i = 0; sum > 0 && i < size; ++i) y[i] /= sum;
  }
}
)"},
                                                                    {"reduce", R"(
/* Over the middle one of three axes: 0 is the sum, 1 the highest, and 2 the first place of that. */
static void reduce(const float *x, int kind, long outer, long size, long inner, float *y) {
  for (long line = 0; line < outer * inner; ++line) {
    const float *own = x + line / inner * size * inner + line % inner;
    float sum = own[0];
    long best = 0;
    for (long i = 1; i < size; ++i) {
      sum += own[i * inner];
      if (own[i * inner] > own[best * inner]) best = i;
    }
    y[line] = kind == 0 ? sum : kind == 1 ? own[best * inner] : (float)best;
  }
}
)"},
                                                                    {"ramp_sum", R"(
/* A step is 0 for a number that stands for them all. */
static void ramp_sum(const float *x, const float *limits, long limit_step, long size, const float *others,
                     const float *weights, long weight_step, long count, int is_huber, float *y) {
  for (long i = 0; i < size; ++i) {
    y[i] = 0;
    for (long j = 0; j < count; ++j) {
      const float excess = x[i] - others[j], held = fminf(fmaxf(excess, 0), limits[i * limit_step]);
      y[i] += weights[j * weight_step] * (is_huber ? held * (excess - held / 2) : held);
    }
  }
}
)"},
                                                                    {"embedding", R"(
static int embedding(const float *table, long rows, long width, const float *indices, long count, float *y) {
  for (long i = 0; i < count; ++i) {
    if (!(indices[i] >= 0 && indices[i] < (float)rows)) return 0;
    for (long j = 0; j < width; ++j) *y++ = table[(long)indices[i] * width + j];
  }
  return 1;
}
)"},
                                                                    {"lstm", R"(
static void lstm(const float *sums, const float *state, long units, float *next) {
  for (long i = 0; i < units; ++i) {
    next[units + i] = state[units + i] / (1 + expf(-sums[units + i])) +
                      tanhf(sums[2 * units + i]) / (1 + expf(-sums[i]));
    next[i] = tanhf(next[units + i]) / (1 + expf(-sums[3 * units + i]));
  }
}
)"},
                                                                    {"gru", R"(
static void gru(const float *driven, const float *sums, const float *state, long units, float *next) {
  for (long i = 0; i < units; ++i) {
    const float candidate = tanhf(driven[2 * units + i] + sums[2 * units + i] / (1 + expf(-driven[i] - sums[i])));
    next[i] = candidate + (state[i] - candidate) / (1 + expf(-driven[units + i] - sums[units + i]));
  }
}
)"},
                                                                    {"encode", R"(
/* A number with no choices is standardised. One with choices becomes one-hot, or if their count is negative
   an index. */
static int encode(const float *x, const long *places, const long *choices, const float *shifts,
                  const float *scales, float limit, long count, float *y) {
  for (long i = 0; i < count; ++i) {
    const float value = x[places ? places[i] : i] - shifts[i];
    const long own = choices ? choices[i] : 0;
    if (own == 0) {
      *y++ = fminf(fmaxf(value * scales[i], -limit), limit);
      continue;
    }
    if (!(value >= 0 && value < fabsf((float)own)) || value != floorf(value)) return 0;
    if (own < 0) *y++ = value;
    for (long j = 0; j < own; ++j) *y++ = value == (float)j ? 1.0f : 0.0f;
  }
  return 1;
}
)"}};
  return sources.at(name);
}

}  // namespace troupe
