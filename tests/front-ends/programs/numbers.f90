! Whole-array arithmetic, complex numbers, formatted output, and an internal procedure as an argument.
program numbers
  implicit none
  integer, parameter :: n = 200
  real(8), allocatable :: grid(:, :)
  real(8) :: total, weight
  complex(8) :: z
  character(16) :: word
  integer :: rounds, round, i, j

  call get_command_argument(1, word)
  read (word, *) rounds
  allocate (grid(n, n))
  grid = reshape([(mod(i * 7, 13), i = 1, n * n)], [n, n])
  total = 0
  do round = 1, 40 * rounds
    grid(2:n-1, 2:n-1) = (grid(:n-2, 2:n-1) + grid(3:, 2:n-1) + grid(2:n-1, :n-2) + grid(2:n-1, 3:)) / 4
    z = 0
    do j = 1, 2000
      z = z * z + cmplx(-0.4d0, 0.1d0 * mod(j, 5), 8)
    end do
    weight = abs(z)
    total = total + integral(weighted) + maxval(grid(:, 9)) + count(grid > 6)
  end do
  print '(es16.8)', total
contains
  real(8) function weighted(x)
    real(8), intent(in) :: x
    weighted = weight * sqrt(x)
  end function

  real(8) function integral(f)
    real(8), external :: f
    integer :: step
    integral = sum([(f(step / 500d0), step = 1, 500)]) / 500
  end function
end program
