"""A stand-in for the package of that provider, whose library needs a driver."""


def get_library_path():
    return __file__
