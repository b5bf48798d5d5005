name: CI
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
concurrency: {group: "${{ github.ref }}", cancel-in-progress: true}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version-file: .python-version, cache: pip, cache-dependency-path: constraints.txt}
      - run: .ci/run

  files:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - name: Install promtool and actionlint
        run: |
          sudo apt-get update && sudo apt-get install -y --no-install-recommends prometheus
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          echo "$(go env GOPATH)/bin" >>"$GITHUB_PATH"
      - run: sh deploy/check.sh

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - name: Build the serve and train images, and start them
        run: sh scripts/keys.sh && docker compose up --build --detach
      - name: Ask for a list
        run: |
          curl --fail --retry 30 --retry-delay 2 --retry-all-errors \
              -H "Authorization: Bearer $(sed -n 's/^INTENTLY_API_KEY=//p' .env)" \
              127.0.0.1:8000/v1/users/me/recommendations
      - if: failure()
        run: docker compose logs

  gpu-image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - name: Make room for CUDA
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: docker build --target gpu .
