"""Finding the camera's place in a map of landmarks.

Positions on the ground plane are complex numbers in metres, so a rotation is a multiplication.
`reference` and `search` import SciPy, which plain mapping loads only when it nears an old street.
"""
