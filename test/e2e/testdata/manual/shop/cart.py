def run():
    return "Cart"
