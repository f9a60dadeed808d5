//! What is mended before a plan exists. These files run through a `Connection`, as in the shell.

corrected!(syntax: constant_keys, default_frames, distinct_from, from_without_select, named_windows);
