def main() -> str:
    print("greeting a caller")
    return "Hello from Python!\n"
