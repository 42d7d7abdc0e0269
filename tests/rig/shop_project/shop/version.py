NUMBER = 1


def number():
    return NUMBER
