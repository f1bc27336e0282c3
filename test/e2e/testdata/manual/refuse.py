def main():
    return "No", 422
