"""Times the solvers beside their peers. Start it with ./run bench."""
