// Written by tools/fit_polynomials.py.

// exp(x) = 1 + x + x^2 P(x), on [-0.3467, 0.3467]. Weighted error 1.4e-08.
float tpx_exp_polynomial(float x) {
    precise float p = 0.0013869458;
    p = fma(p, x, 0.008366251);
    p = fma(p, x, 0.041667446);
    p = fma(p, x, 0.16666546);
    p = fma(p, x, 0.49999997);
    return p;
}

// log(1 + x) = x + x^2 P(x), on [-0.293, 0.4143]. Weighted error 3.0e-08.
float tpx_log_polynomial(float x) {
    precise float p = 0.08737812;
    p = fma(p, x, -0.14306761);
    p = fma(p, x, 0.14916298);
    p = fma(p, x, -0.1657042);
    p = fma(p, x, 0.19962248);
    p = fma(p, x, -0.25001773);
    p = fma(p, x, 0.33333945);
    p = fma(p, x, -0.4999999);
    return p;
}

// log(1 + x) = x P(x), on [0, 1]. Weighted error 2.0e-07.
float tpx_softplus_polynomial(float x) {
    precise float p = -0.008558925;
    p = fma(p, x, 0.044161696);
    p = fma(p, x, -0.10778707);
    p = fma(p, x, 0.17753088);
    p = fma(p, x, -0.24498595);
    p = fma(p, x, 0.33276123);
    p = fma(p, x, -0.49997464);
    p = fma(p, x, 0.9999998);
    return p;
}

// atanh(x) = x + x^3 P(x^2), on [0, 0.1716]. Weighted error 2.5e-11.
float tpx_atanh_polynomial(float x) {
    precise float p = 0.12143124;
    p = fma(p, x, 0.14249243);
    p = fma(p, x, 0.20000488);
    p = fma(p, x, 0.3333333);
    return p;
}

// sin(x) = x + x^3 P(x^2), on [0, 1.573]. Weighted error 6.4e-09.
float tpx_sin_polynomial(float x) {
    precise float p = 2.6043408e-06;
    p = fma(p, x, -0.00019808987);
    p = fma(p, x, 0.008333059);
    p = fma(p, x, -0.1666666);
    return p;
}

// cos(x) = 1 + x^2 P(x^2), on [0, 1.573]. Weighted error 4.4e-10.
float tpx_cos_polynomial(float x) {
    precise float p = -2.620893e-07;
    p = fma(p, x, 2.4770177e-05);
    p = fma(p, x, -0.0013888585);
    p = fma(p, x, 0.041666657);
    p = fma(p, x, -0.5);
    return p;
}

// tan(x) = x + x^3 P(x^2), on [0, 0.7855]. Weighted error 1.8e-08.
float tpx_tan_polynomial(float x) {
    precise float p = 0.009380455;
    p = fma(p, x, 0.0031290369);
    p = fma(p, x, 0.024423774);
    p = fma(p, x, 0.053413354);
    p = fma(p, x, 0.13338768);
    p = fma(p, x, 0.33333158);
    return p;
}

// asin(x) = x + x^3 P(x^2), on [0, 0.5]. Weighted error 4.8e-09.
float tpx_asin_polynomial(float x) {
    precise float p = 0.042148337;
    p = fma(p, x, 0.024189718);
    p = fma(p, x, 0.04546838);
    p = fma(p, x, 0.07495313);
    p = fma(p, x, 0.16666752);
    return p;
}

// atan(x) = x + x^3 P(x^2), on [0, 1]. Weighted error 1.7e-08.
float tpx_atan_polynomial(float x) {
    precise float p = 0.0029201885;
    p = fma(p, x, -0.01636595);
    p = fma(p, x, 0.043208692);
    p = fma(p, x, -0.07551948);
    p = fma(p, x, 0.106658794);
    p = fma(p, x, -0.14211023);
    p = fma(p, x, 0.19993769);
    p = fma(p, x, -0.33333153);
    return p;
}

// erf(x) = x P(x^2), on [0, 1]. Weighted error 5.4e-08.
float tpx_erf_polynomial(float x) {
    precise float p = -2.7984725e-05;
    p = fma(p, x, -0.0004783028);
    p = fma(p, x, 0.004820824);
    p = fma(p, x, -0.026660277);
    p = fma(p, x, 0.11278956);
    p = fma(p, x, -0.37612218);
    p = fma(p, x, 1.1283791);
    return p;
}

// erfc(1 + x) = 2^P(x), on [0, 3]. Weighted error 6.1e-09.
float tpx_erfc_polynomial(float x) {
    precise float p = 0.00022502097;
    p = fma(p, x, -0.002460565);
    p = fma(p, x, 0.014027804);
    p = fma(p, x, -0.059731826);
    p = fma(p, x, -1.2163965);
    p = fma(p, x, -3.8072217);
    p = fma(p, x, -2.6684167);
    return p;
}

// the normal distribution's mass beyond x = 2^(x P(x) - 1), on [0, 6.5]. Weighted error 3.6e-07.
float tpx_normal_tail_polynomial(float x) {
    precise float p = -1.3079382e-06;
    p = fma(p, x, 2.0179832e-05);
    p = fma(p, x, -9.002731e-05);
    p = fma(p, x, -0.00038253804);
    p = fma(p, x, 0.0074028345);
    p = fma(p, x, -0.05274323);
    p = fma(p, x, -0.45912424);
    p = fma(p, x, -1.1511147);
    return p;
}
