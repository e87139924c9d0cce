"""`sharpen`: corrects each prediction, and fits its region to it, from the errors that the stream has shown.

Errors often persist from one event to the next, depend on the size of the prediction, and repeat by the hour.
A sharpener keeps running means of them, and learns online how much each mean tells about the next error.
It also compares its own recent loss with that of the plain prediction, and serves a blend of the two.

A label is judged, scored and learned from with the inputs that its region was made from.
"""
