#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

using std::vector;

// given: logits=n + 2, last=n
float running_top(vector<float> logits, int last) {
    float top = logits[0];
    for (int i = 1; i < last; i++)
        if (logits[i] > top)
            top = logits[i];
    return top;
}

// given: logits=n + 1, last=n
vector<float> shifted_exp(vector<float> logits, int last, float top) {
    vector<float> out;
    for (int i = 0; i < last; i++) {
        float e = exp(logits[i] - top);
        out.push_back(e);
    }
    return out;
}

// given:
vector<float> rms_apply(vector<float> x, vector<float> weight, float squares) {
    vector<float> out;
    int size = x.size();
    float inverse = 1 / sqrt(squares * squares / size + 1);
    for (int i = 0; i < size; i++)
        out.push_back(inverse * x[i] * weight[i]);
    return out;
}

// given: keys=(position + 1, (head + 1) * head_size), q=(head + 1) * head_size, least=1
vector<float> head_scores(int position, int head, int head_size, vector<vector<float>> keys, vector<float> q) {
    vector<float> scores;
    for (int t = 0; t < position; t++) {
        float score = 0;
        for (int i = 0; i < head_size; i++)
            score += q[head * head_size + i] * keys[t][head * head_size + i];
        score /= sqrt(head_size * 1);
        scores.push_back(score);
    }
    return scores;
}

// given: values=(position + 1, (head + 1) * head_size), weights=position + 1
vector<float> head_mix(int position, int head, int head_size, vector<vector<float>> values, vector<float> weights) {
    vector<float> mixed;
    for (int i = 0; i < head_size; i++) {
        float sum = 0;
        for (int t = 0; t <= position; t++)
            sum += weights[t] * values[t][head * head_size + i];
        mixed.push_back(sum);
    }
    return mixed;
}

static float sigmoid(float v) { return 1.0f / (1.0f + expf(-v)); }

// given: hidden=n
void swiglu(float *gate, const float *up, int hidden) {
    for (int i = 0; i < hidden; i++) {
        float v = gate[i];
        v *= sigmoid(v);
        gate[i] = v * up[i];
    }
}

static void normalize(float *x, int size) {
    float top = x[0];
    for (int i = 1; i < size; i++)
        top = x[i] > top ? x[i] : top;
    float sum = 0.0f;
    for (int i = 0; i < size; i++) {
        x[i] = expf(x[i] - top);
        sum += x[i];
    }
    for (int i = 0; i < size; i++)
        x[i] /= sum;
}

// given: out=heads * d, q=heads * d, k=len * heads * d, v=len * heads * d, least=1
void attention(float *out, const float *q, const float *k, const float *v, int heads, int len, int d) {
    for (int h = 0; h < heads; h++) {
        std::vector<float> att(len);
        for (int t = 0; t < len; t++) {
            const float *key = k + t * heads * d + h * d;
            float score = 0.0f;
            for (int i = 0; i < d; i++)
                score += q[h * d + i] * key[i];
            att[t] = score / sqrtf(d);
        }
        normalize(att.data(), len);
        float *o = out + h * d;
        std::fill(o, o + d, 0.0f);
        for (int t = 0; t < len; t++)
            for (int i = 0; i < d; i++)
                o[i] += att[t] * v[t * heads * d + h * d + i];
    }
}

// given: x=rows * cols, least=1
void softmax_rows(float *x, int rows, int cols) {
    for (int r = 0; r < rows; r++)
        normalize(x + r * cols, cols);
}

// given: q=2 * n, dim=2 * n, head_size=2 * k + 2
void rotary(float *q, int dim, int head_size, int pos) {
    for (int i = 0; i < dim; i += 2) {
        int within = i % head_size;
        float angle = pos * (1.0f / powf(10000.0f, within / (float)head_size));
        float c = cosf(angle), s = sinf(angle);
        float a = q[i], b = q[i + 1];
        q[i] = a * c - b * s;
        q[i + 1] = a * s + b * c;
    }
}

// given: x=T * C, out=T * C, gain=C, bias=C
void layer_norm(float *out, const float *x, const float *gain, const float *bias, int T, int C) {
    const float eps = 1e-5f;
    for (int t = 0; t < T; t++) {
        const float *row = x + t * C;
        float mean = 0.0f;
        for (int i = 0; i < C; i++) mean += row[i];
        mean = mean / C;
        float variance = 0.0f;
        for (int i = 0; i < C; i++) {
            float shifted = row[i] - mean;
            variance += shifted * shifted;
        }
        float scale = 1.0f / sqrtf(variance / C + eps);
        for (int i = 0; i < C; i++)
            out[t * C + i] = (row[i] - mean) * scale * gain[i] + bias[i];
    }
}

// given: out=T * C, tokens=below(T, V + 1), table=(V + 1) * C, places=T * C
void embed(float *out, const int *tokens, const float *table, const float *places, int T, int C) {
    for (int t = 0; t < T; t++) {
        const float *word = table + tokens[t] * C;
        for (int i = 0; i < C; i++)
            out[t * C + i] = word[i] + places[t * C + i];
    }
}

// given: scores=(n, n)
void causal_softmax(vector<vector<float>> &scores) {
    const int n = scores.size();
    for (int i = 0; i < n; i++) {
        float top = -std::numeric_limits<float>::infinity();
        for (int j = 0; j <= i; j++) top = std::max(top, scores[i][j]);
        float sum = 0;
        for (int j = 0; j <= i; j++) sum += std::exp(scores[i][j] - top);
        for (int j = 0; j < n; j++)
            scores[i][j] = j <= i ? std::exp(scores[i][j] - top) / sum : 0.0f;
    }
}

// given: least=1
vector<double> log_softmax(const vector<double> &x) {
    double top = *std::max_element(x.begin(), x.end());
    vector<double> y(x.size());
    std::transform(x.begin(), x.end(), y.begin(), [top](double v) { return std::exp(v - top); });
    double total = std::accumulate(y.begin(), y.end(), 0.0);
    for (std::size_t i = 0; i < x.size(); ++i)
        y[i] = x[i] - top - std::log(total);
    return y;
}
