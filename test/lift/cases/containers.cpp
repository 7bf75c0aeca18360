#include <algorithm>
#include <cmath>
#include <cstddef>
#include <stdexcept>
#include <vector>

namespace {
template <typename T> T lerp1(T a, T b, T t) { return a + t * (b - a); }
constexpr float kAlpha = 0.01f;
}  // namespace

typedef std::vector<std::vector<float> > Matrix;

// given:
std::vector<float> checked_lerp(const std::vector<float>& a, const std::vector<float>& b, float t) {
    if (a.size() != b.size()) throw std::invalid_argument("sizes differ");
    if (a.empty()) return {};
    std::vector<float> out(a.size());
    for (std::vector<float>::size_type i = 0; i < a.size(); ++i) out.at(i) = lerp1(a[i], b[i], t);
    return out;
}

// given: least=1
Matrix transposed(const Matrix& m) {
    const auto rows = m.size(), cols = m.front().size();
    Matrix t(cols, std::vector<float>(rows));
    for (auto i = 0u; i < rows; ++i)
        for (auto j = 0u; j < cols; ++j) t[j][i] = m[i][j];
    return t;
}

// given:
std::vector<std::vector<int>> offset_matrix(std::vector<std::vector<int>> a, int m, int n, int by) {
    std::vector<std::vector<int>> out;
    std::vector<int> row;
    for (int i = 0; i < m; i++) {
        row.clear();
        for (int j = 0; j < n; j++) row.push_back(a[i][j] + by);
        out.push_back(row);
    }
    return out;
}

// given:
void leaky_backward(const std::vector<float>& x, std::vector<float>& grad) {
    auto slope = [](float v) -> float { if (v > 0) return 1.f; return kAlpha; };
    auto g = grad.begin();
    for (const float& v : x) *g++ *= slope(v);
}

// given: least=1
std::vector<int> forward_difference(const std::vector<int>& x) {
    std::vector<int> d;
    for (size_t i = 0; i < x.size() - 1; i++) d.emplace_back(x[i + 1] - x[i]);
    return d;
}

// given: least=1
std::vector<float> flatten_normalized(const Matrix& m) {
    std::vector<float> flat;
    for (const auto& row : m) {
        float norm = 1e-3f;
        for (float v : row) norm += v * v;
        for (float v : row) flat.push_back(v / std::sqrt(norm));
    }
    return flat;
}

// given:
double product_backward(std::vector<double> v) {
    double p = 1;
    for (size_t i = v.size(); i-- > 0;) p *= v[i];
    return p;
}

// given: kernel=(k + 1, k + 1), image=(m + k + 1, n + k + 1)
Matrix correlate_valid(const Matrix& image, const Matrix& kernel) {
    int kh = kernel.size(), kw = kernel[0].size();
    int oh = image.size() - kh + 1, ow = image[0].size() - kw + 1;
    Matrix out;
    out.resize(oh);
    for (int i = 0; i < oh; ++i) {
        out[i].resize(ow, 0.f);
        for (int j = 0; j < ow; ++j)
            for (int a = 0; a < kh; ++a)
                for (int b = 0; b < kw; ++b) out[i][j] += image[i + a][j + b] * kernel[a][b];
    }
    return out;
}
