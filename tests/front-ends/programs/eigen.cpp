// Products, a factorization and functions of arrays in Eigen.
#include <Eigen/Core>
#include <Eigen/LU>
#include <cstdio>
#include <string>

int main(int, char **words) {
    const int size = 160;
    Eigen::MatrixXd left = Eigen::MatrixXd::Random(size, size), right = Eigen::MatrixXd::Random(size, size);
    Eigen::ArrayXf samples = Eigen::ArrayXf::Random(8192);
    Eigen::Matrix4f turn = Eigen::Matrix4f::Random(), all = Eigen::Matrix4f::Identity();
    double sum = 0;
    for (int round = 0; round < 8 * std::stoi(words[1]); round++) {
        left(round % size, round % 7) += 0.25;
        Eigen::MatrixXd product = left * right;
        sum += product.partialPivLu().solve(right.col(0)).normalized().sum() + product.trace();
        sum += (samples.exp() * (samples + float(round % 9)).sin()).sum();
        for (int step = 0; step < 500; step++) all = (all * turn).normalized();
    }
    std::printf("%.9g %.5g\n", sum, all.sum());
}
