def main():
    return "Cart"
