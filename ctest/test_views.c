// Random chains of views and copies agree with a model that keeps every value in row-major order
// and knows nothing of strides.
#include "producer.h"

enum { RANK = 5, ROOM = 1024 };

typedef struct {
  int32_t ndim;
  int64_t shape[RANK];
  int32_t values[ROOM];
} model;

static uint64_t state;

static int64_t below(int64_t limit) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % limit;
}

static int64_t numel(const model *m) {
  int64_t product = 1;
  for (int axis = 0; axis < m->ndim; axis++) product *= m->shape[axis];
  return product;
}

static void unravel(const model *m, int64_t flat, int64_t *index) {
  for (int axis = m->ndim; axis-- > 0; flat /= m->shape[axis]) index[axis] = flat % m->shape[axis];
}

static int32_t value_at(const model *m, const int64_t *index) {
  int64_t flat = 0;
  for (int axis = 0; axis < m->ndim; axis++) flat = flat * m->shape[axis] + index[axis];
  return m->values[flat];
}

// Fills `to`. The statements turn each of its `index`es into the one in `from`.
#define GATHER(to, from, ...)                         \
  for (int64_t i = 0; i < numel(to); i++) {           \
    int64_t index[RANK];                              \
    unravel(to, i, index);                            \
    __VA_ARGS__;                                      \
    (to)->values[i] = value_at(from, index);          \
  }

static void check_agrees(const dlf_tensor *t, const model *m) {
  const dlf_desc *desc = dlf_describe(t);
  CHECK_EQ(desc->ndim, m->ndim);
  for (int axis = 0; axis < m->ndim; axis++) CHECK_EQ(desc->shape[axis], m->shape[axis]);
  for (int64_t i = 0; i < numel(m); i++) {
    int64_t index[RANK], offset = 0;
    unravel(m, i, index);
    for (int axis = 0; axis < m->ndim; axis++) offset += index[axis] * desc->strides[axis];
    CHECK_EQ(desc->dtype == DLF_INT32 ? ((int32_t *)desc->data)[offset]
                                      : ((double *)desc->data)[offset],
             m->values[i]);
  }
}

// Applies one random step to both. `to` starts as a copy of `from`.
static dlf_tensor *step(const dlf_tensor *t, const model *from, model *to) {
  dlf_tensor *out;
  int32_t axis = from->ndim ? below(from->ndim) : 0;
  int64_t extent = from->ndim ? from->shape[axis] : 0, choice = below(7);
  if (choice <= 1 && extent > 0) {
    int64_t start = below(extent), stop = below(extent + 3), by = below(2) + 1;
    if (choice == 1) by = -by, stop = below(2) ? stop : INT64_MIN;
    to->shape[axis] = 0;
    for (int64_t at = start; at >= 0 && at < extent && (by > 0 ? at < stop : at > stop); at += by)
      to->shape[axis]++;
    GATHER(to, from, index[axis] = start + index[axis] * by);
    CHECK_OK(dlf_slice(t, axis, below(2) ? start : start - extent, stop, by, &out));
  } else if (choice == 2 && extent > 0) {
    int64_t at = below(extent);
    size_t after = (--to->ndim - axis) * sizeof at;
    memcpy(to->shape + axis, from->shape + axis + 1, after);
    GATHER(to, from, memmove(index + axis + 1, index + axis, after), index[axis] = at);
    CHECK_OK(dlf_select(t, axis - from->ndim, at, &out));
  } else if (choice == 3 && from->ndim > 0) {
    int32_t other = below(from->ndim), axes[RANK] = {0, 1, 2, 3, 4};
    axes[axis] = other, axes[other] = axis;
    to->shape[axis] = from->shape[other], to->shape[other] = extent;
    GATHER(to, from, int64_t was = index[axis]; index[axis] = index[other]; index[other] = was);
    CHECK_OK(dlf_permute(t, from->ndim, axes, &out));
  } else if (choice == 4 && from->ndim < RANK && numel(from) * 2 <= ROOM) {
    size_t size = to->ndim++ * sizeof extent;
    memcpy(to->shape + 1, from->shape, size);
    to->shape[0] = 2;
    GATHER(to, from, memmove(index, index + 1, size));
    CHECK_OK(dlf_broadcast(t, to->ndim, to->shape, &out));
  } else if (choice == 5 && from->ndim > 1) {
    to->ndim--;
    to->shape[to->ndim - 1] *= from->shape[to->ndim];
    dlf_status status = dlf_reshape(t, to->ndim, to->shape, &out);
    if (status == DLF_E_NEEDS_COPY && !dlf_is_contiguous(t)) {
      *to = *from;
      status = dlf_share(t, &out);
    }
    CHECK_OK(status);
  } else {
    CHECK_OK(dlf_require(t, DLF_NEED_COPY, below(2) ? DLF_INT32 : DLF_FLOAT64, &out));
    CHECK(dlf_is_contiguous(out) && !dlf_same_storage(out, t) && dlf_flags(out) == 0);
    return out;
  }
  CHECK(dlf_same_storage(out, t));
  return out;
}

static void random_chains_of_views_and_copies_agree_with_the_model(void) {
  for (long seed = 0; seed < repeats(5000); seed++) {
    state = seed;
    model now = {.ndim = below(4) + 1};
    for (int axis = 0; axis < now.ndim; axis++) now.shape[axis] = below(5) + 1;
    dlf_tensor *t;
    CHECK_OK(dlf_empty(DLF_INT32, now.ndim, now.shape, &t));
    CHECK_EQ((uintptr_t)dlf_data(t) % 64, 0);
    for (int i = 0; i < numel(&now); i++) now.values[i] = ((int32_t *)dlf_data(t))[i] = i;
    for (int i = 0; i < 8; i++) {
      model before = now;
      dlf_tensor *next = step(t, &before, &now);
      dlf_free(t);
      t = next;
      check_agrees(t, &now);
    }
    dlf_free(t);
  }
}

int main(void) {
  RUN(random_chains_of_views_and_copies_agree_with_the_model);
  return finish();
}
