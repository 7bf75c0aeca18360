/* One token through a small decoder: grouped-query attention with a cache, rotary positions and a gated MLP. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  int width, hidden, layers, heads, shared_heads, words, context;
} Shape;

typedef struct {
  float *embedding, *attention_gain, *to_query, *to_key, *to_value, *from_heads;
  float *mlp_gain, *to_gate, *to_up, *from_hidden, *last_gain;
} Weights;

typedef struct {
  float *stream, *normed, *update, *gate, *up, *query, *key, *value, *scores, *keys, *values, *logits;
} Scratch;

typedef struct {
  Shape shape;
  Weights weights;
  Scratch scratch;
  int file;
  void *mapping;
} Decoder;

static void normalize(float *out, float *x, float *gain, int count) {
  float squares = 0.0f;
  for (int i = 0; i < count; i++) squares += x[i] * x[i];
  float scale = 1.0f / sqrtf(squares / count + 1e-5f);
  for (int i = 0; i < count; i++) out[i] = gain[i] * (scale * x[i]);
}

static void to_weights(float *x, int count) {
  float top = x[0], total = 0.0f;
  for (int i = 1; i < count; i++)
    if (x[i] > top) top = x[i];
  for (int i = 0; i < count; i++) {
    x[i] = expf(x[i] - top);
    total += x[i];
  }
  for (int i = 0; i < count; i++) x[i] /= total;
}

static void project(float *out, float *x, float *matrix, int inputs, int outputs) {
  int row;
#pragma omp parallel for private(row)
  for (row = 0; row < outputs; row++) {
    float total = 0.0f;
    for (int i = 0; i < inputs; i++) total += matrix[row * inputs + i] * x[i];
    out[row] = total;
  }
}

float *decode(Decoder *decoder, int word, int position) {
  Shape *shape = &decoder->shape;
  Weights *w = &decoder->weights;
  Scratch *s = &decoder->scratch;
  float *stream = s->stream;
  int width = shape->width, hidden = shape->hidden;
  int head = width / shape->heads, group = shape->heads / shape->shared_heads;
  int cached = (shape->width * shape->shared_heads) / shape->heads;

  memcpy(stream, w->embedding + word * width, width * sizeof(*stream));
  for (unsigned long long layer = 0; layer < shape->layers; layer++) {
    int start = layer * shape->context * cached;
    s->key = s->keys + start + position * cached;
    s->value = s->values + start + position * cached;
    normalize(s->normed, stream, w->attention_gain + layer * width, width);
    project(s->query, s->normed, w->to_query + layer * width * width, width, width);
    project(s->key, s->normed, w->to_key + layer * width * cached, width, cached);
    project(s->value, s->normed, w->to_value + layer * width * cached, width, cached);

    for (int i = 0; i < width; i += 2) {
      float angle = position / powf(10000.0f, (i % head) / (float)head);
      float along = cosf(angle), across = sinf(angle);
      int vectors = i < cached ? 2 : 1;
      for (int which = 0; which < vectors; which++) {
        float *pair = which == 0 ? s->query : s->key;
        float even = pair[i], odd = pair[i + 1];
        pair[i] = even * along - odd * across;
        pair[i + 1] = even * across + odd * along;
      }
    }

    for (int h = 0; h < shape->heads; h++) {
      float *query = s->query + h * head, *scores = s->scores + h * shape->context;
      for (int t = 0; t <= position; t++) {
        float *key = s->keys + start + t * cached + (h / group) * head;
        float score = 0.0f;
        for (int i = 0; i < head; i++) score += query[i] * key[i];
        scores[t] = score / sqrtf(head);
      }
      to_weights(scores, position + 1);
      float *mixed = s->normed + h * head;
      memset(mixed, 0, head * sizeof(float));
      for (int t = 0; t <= position; t++) {
        float *value = s->values + start + t * cached + (h / group) * head;
        for (int i = 0; i < head; i++) mixed[i] += scores[t] * value[i];
      }
    }
    project(s->update, s->normed, w->from_heads + layer * width * width, width, width);
    for (int i = 0; i < width; i++) stream[i] += s->update[i];

    normalize(s->normed, stream, w->mlp_gain + layer * width, width);
    project(s->gate, s->normed, w->to_gate + layer * width * hidden, width, hidden);
    project(s->up, s->normed, w->to_up + layer * width * hidden, width, hidden);
    for (int i = 0; i < hidden; i++) s->gate[i] = s->gate[i] / (1.0f + expf(-s->gate[i])) * s->up[i];
    project(s->normed, s->gate, w->from_hidden + layer * width * hidden, hidden, width);
    for (int i = 0; i < width; i++) stream[i] += s->normed[i];
  }
  normalize(stream, stream, w->last_gain, width);
  project(s->logits, stream, w->embedding, width, shape->words);
  return s->logits;
}
