#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>
using namespace std;

using Image = vector<vector<int>>;
#define CLAMP(v, lo, hi) ((v) < (lo) ? (lo) : (v) > (hi) ? (hi) : (v))
const int kFull = 255;

static inline int scale8(int a, int b) { return a * b / kFull; }

// given: least=1
Image darken(Image bottom, Image top) {
    Image out;
    int rows = bottom.size();
    int cols = bottom[0].size();
    for (int r = 0; r < rows; r++) {
        vector<int> line;
        for (int c = 0; c < cols; c++) {
            int pixel;
            if (bottom[r][c] > top[r][c])
                pixel = top[r][c];
            else
                pixel = bottom[r][c];
            line.push_back(pixel);
        }
        out.push_back(line);
    }
    return out;
}

// given:
Image burn(const Image &bottom, const Image &top) {
    Image out;
    for (size_t r = 0; r < bottom.size(); ++r) {
        vector<int> line;
        for (size_t c = 0; c < bottom[r].size(); ++c) {
            if (top[r][c] == 0) {
                line.push_back(kFull);
                continue;
            }
            line.push_back(kFull - (kFull - bottom[r][c]) / top[r][c]);
        }
        out.push_back(line);
    }
    return out;
}

// given: bottom=pixels((m, n)), top=pixels((m, n)), least=1
Image dodge(const Image &bottom, const Image &top) {
    Image out(bottom.size(), vector<int>(bottom[0].size(), 0));
    for (size_t r = 0; r < bottom.size(); ++r)
        for (size_t c = 0; c < bottom[0].size(); ++c)
            out[r][c] = top[r][c] == 255 ? 255 : min(255, bottom[r][c] * 255 / (255 - top[r][c]));
    return out;
}

// given:
Image screen(const Image &bottom, const Image &top) {
    Image out(bottom.size());
    for (int r = 0; r < (int)bottom.size(); r++)
        for (int c = 0; c < (int)bottom[r].size(); c++)
            out[r].push_back(bottom[r][c] + top[r][c] - scale8(bottom[r][c], top[r][c]));
    return out;
}

// given: opacity=between((), 0, 255)
vector<uint8_t> normal_blend(const vector<uint8_t> &bottom, const vector<uint8_t> &top, uint8_t opacity) {
    vector<uint8_t> out;
    out.reserve(bottom.size());
    for (size_t i = 0; i < bottom.size(); i++)
        out.push_back(opacity * top[i] + (255 - opacity) * bottom[i]);
    return out;
}

// given:
vector<float> fade(vector<float> bottom, vector<float> top, float opacity) {
    for (int i = 0; i < bottom.size(); ++i)
        bottom[i] = opacity * top[i] + (1 - opacity) * bottom[i];
    return bottom;
}

// given: seed=between((), -300, 300), opacity=between((), 0, 1)
Image dissolve(Image bottom, Image top, float opacity, int seed) {
    Image out;
    for (int r = 0; r < bottom.size(); r++) {
        vector<int> line;
        for (int c = 0; c < bottom[r].size(); c++) {
            float chance = ((seed % 100) + 1) / 100.0f;
            line.push_back(opacity - chance >= 0 ? top[r][c] : bottom[r][c]);
        }
        out.push_back(line);
    }
    return out;
}

// given: delta=between((), -300, 300)
void brighten(vector<vector<unsigned char>> &image, int delta) {
    for (auto &row : image)
        for (auto &pixel : row)
            pixel = CLAMP(pixel + delta, 0, 255);
}

// given: rgb=3 * width * height, gray=width * height
void to_gray(const uint8_t *rgb, uint8_t *gray, int width, int height) {
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) {
            const uint8_t *p = rgb + 3 * (y * width + x);
            *gray++ = (77 * p[0] + 150 * p[1] + 29 * p[2] + 128) >> 8;
        }
    }
}

// given: src=h * (w + 2), dst=h * (w + 2), stride=w + 2
void box_blur(const uint8_t *src, uint8_t *dst, int w, int h, int stride) {
    for (int y = 1; y < h - 1; y++)
        for (int x = 1; x < w - 1; x++) {
            int total = 0;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++)
                    total += src[(y + dy) * stride + x + dx];
            dst[y * stride + x] = total / 9;
        }
}

// given: pixels=w * h
void mirror(uint8_t *pixels, int w, int h) {
    for (int y = 0; y < h; y++) {
        uint8_t *row = pixels + y * w;
        for (int x = 0; x < w / 2; x++)
            std::swap(row[x], row[w - 1 - x]);
    }
}

// given: curve=256
void apply_curve(vector<uint8_t> &pixels, const vector<uint8_t> &curve) {
    for (auto it = pixels.begin(); it != pixels.end(); ++it)
        *it = curve[*it];
}

// given:
vector<int> histogram(const vector<uint8_t> &pixels) {
    vector<int> bins(256, 0);
    for (uint8_t p : pixels)
        bins[p]++;
    return bins;
}

// given:
long absolute_difference(const vector<uint8_t> &a, const vector<uint8_t> &b) {
    long total = 0;
    for (size_t i = 0, n = a.size(); i != n; ++i)
        total += std::abs(a[i] - b[i]);
    return total;
}
