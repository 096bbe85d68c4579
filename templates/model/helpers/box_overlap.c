/* Intersection over union. A box is its least y and x, then its greatest. */
static float box_overlap(const float *a, const float *b) {
  float area_a = (a[2] - a[0]) * (a[3] - a[1]), area_b = (b[2] - b[0]) * (b[3] - b[1]);
  float height = min_f32(a[2], b[2]) - max_f32(a[0], b[0]), width = min_f32(a[3], b[3]) - max_f32(a[1], b[1]);
  float shared = max_f32(height, 0.0f) * max_f32(width, 0.0f);
  return area_a > 0.0f && area_b > 0.0f ? shared / (area_a + area_b - shared) : 0.0f;
}
