def main():
    print("a timeout")
    return "Hello"
