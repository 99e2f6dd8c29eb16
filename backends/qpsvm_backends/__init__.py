"""The solvers that ship with qpsvm. The registry imports each one only when it is asked for."""
