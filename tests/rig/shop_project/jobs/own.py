def whose():
    return "the project's"
