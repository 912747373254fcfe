// What each command's help ends with.
#pragma once

namespace maskopt::cli::help {

constexpr const char* kProgram = R"(Example:
  maskopt balance --scores scores.npy --width 64 -o mask.npz

Files are .npy, .npz (or file.npz:name), .mtx, .csv, .tsv or .txt, the last four also as .gz.
Exit status: 0 solved, 1 failed or rejected, 2 bad input, 3 infeasible, 4 time limit,
130 interrupted. `maskopt COMMAND --help` describes a command.)";

constexpr const char* kBalance =
    R"(Files are .npy, .npz (or file.npz:name), .mtx, .csv, .tsv or .txt, the last four also as .gz.
A key's load is the number of queries that keep it. With no bound, every load is the floor or the
ceiling of the mean. With one bound, the other is open. Leading axes of an array are a batch.

Examples:
  maskopt balance --scores scores.npy --width 64 -o mask.npz
  maskopt balance --queries q.npy --keys k.npy --width 64 --window 8 --plot mask.png
  maskopt balance --queries q.npy --keys k.npy --width 64 --causal -o mask.npz
  maskopt balance --edges bids.csv --width 3 --min-load 10 --max-load 20 -o reviews.csv)";

constexpr const char* kRegular =
    R"(Every key serves the floor or the ceiling of the mean load, in each head and summed over heads.

Example:
  maskopt regular --rows 1024 --cols 1024 --width 64 --heads 8 --seed 1 -o masks.npz)";

constexpr const char* kPartition =
    R"(An edge is a subset of W points. In each class the points' degrees differ by at most 1. The sizes
must sum to L x C(M, W). SIZExCOUNT stands for COUNT classes of that size.

Examples:
  maskopt partition --points 6 --width 2 --sizes 3,3,9 -o classes.csv
  maskopt partition --points 24 --width 4 --sizes 6x1771 -o matchings.npz)";

constexpr const char* kStats =
    R"(With scores it also reports the score kept: (mask - chance) / (top-w - chance), each row at its
own width. --json adds the histogram of the loads.

Examples:
  maskopt stats mask.npz --plot loads.png
  maskopt stats mask.npz --queries q.npy --keys k.npy --causal --json)";

constexpr const char* kTransport =
    R"(Masses are uniform with a total of 1 unless given. Without a regulariser the plan is exact.
Leading axes of an array are a batch.

Examples:
  maskopt transport --cost cost.npy --source a.npy --target b.npy -o plan.npz
  maskopt transport --grids first.csv second.csv --normalize --plot plan.png
  maskopt transport --queries q.npy --keys k.npy --entropy 1 --density 0.125 -o plan.npz)";

constexpr const char* kDecompose =
    R"(Writes the mask as a signed sum of terms, each a set of disjoint rectangles, plus a sparse
residual. `maskopt aggregate` multiplies by the result.

Example:
  maskopt decompose mask.npz -o plan.npz --plot terms.png)";

constexpr const char* kAggregate = R"(Example:
  maskopt aggregate plan.npz values.npy -o out.npy)";

constexpr const char* kGamma2 =
    R"(A mask needs at least gamma2 terms, so the lower bound limits what `decompose` can reach.

Example:
  maskopt gamma2 mask.npz -o factors.npz)";

constexpr const char* kVerify =
    R"(Give the inputs and bounds that the result was solved from; they tell which kind of result it is.
The exit status is 0 only if the result is proved to be what they ask for, which takes the prices
or potentials of a .npz file.

Examples:
  maskopt verify mask.npz --scores scores.npy --width 64
  maskopt verify plan.npz --cost cost.npy --source a.npy --target b.npy
  maskopt verify classes.npz --points 24 --width 4 --sizes 6x1771
  maskopt verify factors.npz mask.npz)";

constexpr const char* kDemo = R"(Example:
  maskopt demo pictures)";

constexpr const char* kCompletion = R"(Examples, for ~/.bashrc, ~/.zshrc and config.fish:
  source <(maskopt completion bash)
  source <(maskopt completion zsh)
  maskopt completion fish | source)";

}  // namespace maskopt::cli::help
