// A smooth density: each point adds a Gaussian to the cells around it.
#pragma gridfold columns(x, y)
#pragma gridfold param(sigma, 1.0)
#pragma gridfold reach(4)
#pragma gridfold plane(density, f64, add)

__device__ void fold(const Point& p, Cell cell, const Params& params) {
    const double spread = 2 * params.sigma * params.sigma;
    for (int row = -4; row <= 4; ++row) {
        for (int column = -4; column <= 4; ++column) {
            const Cell other = cell.offset(column, row);
            const double dx = p.x - other.centre(0), dy = p.y - other.centre(1);
            other.density.add(exp(-(dx * dx + dy * dy) / spread) / (M_PI * spread));
        }
    }
}
